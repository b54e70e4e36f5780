"""Stands between a daemon and its clients, and keeps the bytes that they exchange."""

import select
import socket
import threading
from contextlib import contextmanager


def relay(client, target, said):
    """Passes on both directions until one side leaves, and appends each to its part of `said`."""
    with client, socket.socket(socket.AF_UNIX) as server:
        server.connect(str(target))
        while True:
            for side in select.select([client, server], [], [])[0]:
                if not (data := side.recv(1 << 16)):
                    return
                said[side is server].extend(data)
                (client if side is server else server).sendall(data)


@contextmanager
def overheard(daemon, name, folder):
    """Gives a list that fills with (sent, answered), one for each connection to folder/name."""
    conversations = []
    (folder / name).parent.mkdir(parents=True, exist_ok=True)

    def serve():
        while True:
            try:
                client = listener.accept()[0]
            except OSError:
                return
            conversations.append((bytearray(), bytearray()))
            arguments = (client, daemon.dir / name, conversations[-1])
            threading.Thread(target=relay, args=arguments).start()

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(folder / name))
        listener.listen()
        threading.Thread(target=serve).start()
        try:
            yield conversations
        finally:
            listener.shutdown(socket.SHUT_RDWR)
