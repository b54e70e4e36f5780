"""A ClickHouse engine on loopback, and a relay that notes the statements that pass."""

import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from kprofbench.lab import Lab, check

TESTS = Path(__file__).parents[2]
# Apart from the port and the paths, all is as ClickHouse has it by default.
CONFIG = """<yandex><logger><level>warning</level><console>1</console></logger>
<listen_host>127.0.0.1</listen_host><http_port>{port}</http_port><path>{folder}/</path>
<mark_cache_size>5368709120</mark_cache_size><timezone>UTC</timezone>
<profiles><default/></profiles><quotas><default/></quotas><users><default><password/>
<profile>default</profile><quota>default</quota><networks><ip>127.0.0.1</ip></networks>
</default></users></yandex>"""


class Engine:
    def __init__(self, port: int, pid: int):
        self.port, self.pid = port, pid
        self.url = f"http://127.0.0.1:{port}"
        self.connection = HTTPConnection("127.0.0.1", port)

    def send(self, *statements: str) -> bytes:
        """On one connection, as the daemon does. Gives the last reply."""
        for statement in statements:
            self.connection.request("POST", "/?wait_end_of_query=1", statement.encode())
            reply = self.connection.getresponse()
            body = reply.read()
            check(reply.status == 200, f"ClickHouse: {body[:500]!r}")
        self.connection.close()
        return body

    def numbers(self, statement: str) -> list[int]:
        return [int(word) for word in self.send(statement).split()]

    def cpu_seconds(self) -> float:
        return time.clock_gettime(~self.pid << 3 | 2)


def _command(lab: Lab, current: bool, folder: Path, port: int) -> list[str]:
    if current:
        check((lab.build / "chdb").exists(), "chdb is not installed: leave out --no-setup")
        return [sys.executable, str(TESTS / "e2e/support/chdb_server.py"), str(folder), str(port)]
    places = f"{lab.build}/servers/usr/sbin:{os.environ['PATH']}:/usr/sbin"
    server = shutil.which("clickhouse-server", path=places)
    check(server, "there is no clickhouse-server: leave out --no-setup")
    (folder / "config.xml").write_text(CONFIG.format(port=port, folder=folder))
    return [str(server), f"--config-file={folder}/config.xml"]


@contextmanager
def running(lab: Lab, *, current: bool) -> Iterator[Engine]:
    """Debian's server, or the engine of chdb."""
    folder = lab.folder / "engine"
    folder.mkdir()
    with socket.socket() as holder, (folder / "log").open("w") as log:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        port = holder.getsockname()[1]
        command, env = _command(lab, current, folder, port), {"PYTHONPATH": f"{lab.build}/chdb"}
        process = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder, env=env)
        try:
            while True:
                check(process.poll() is None, (folder / "log").read_text()[-500:])
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield Engine(port, process.pid)
        finally:
            process.kill()
            process.wait()
            shutil.rmtree(folder)


def statements_of(lab: Lab, engine: Engine, *arguments: object) -> list[str]:
    """What a command of kprofctl sends to the engine."""
    statements = []

    class Relay(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            statements.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
            body = engine.send(statements[-1])
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.05,)).start()
        place = ["--clickhouse", f"http://127.0.0.1:{relay.server_port}"]
        command = [lab.build / "bin/kprofctl", *place, *arguments]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        relay.shutdown()
    check(done.returncode == 0, done.stderr)
    return statements
