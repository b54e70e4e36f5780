"""Makes PyTorch profiler traces, and comes between an import and its daemon."""

import contextlib
import json
import socket
import struct

from harness import KPROFCTL, TIMEOUT, run

EPOCH_US = 1_700_000_000_000_000


def kernel(name="saxpy", ts=EPOCH_US, dur=2, **args):
    args = {"device": 0, "stream": 7, **{k.replace("_", " "): v for k, v in args.items()}}
    return dict(ph="X", cat="kernel", name=name, pid=0, tid=7, ts=ts, dur=dur, args=args)


def host_event(cat, name, ts, dur, pid=100, tid=100, **args):
    args = {key.replace("_", " "): value for key, value in args.items()}
    return dict(ph="X", cat=cat, name=name, pid=pid, tid=tid, ts=ts, dur=dur, args=args)


def document(events, **after):
    """A trace's text. Keyword arguments become members that follow the events."""
    return json.dumps({"schemaVersion": 1, "traceEvents": events, **after}, indent=2) + "\n"


def write_long_trace(path, kernels):
    """Kernels of 3 us with a launch call each, inside a range with a name of its own."""
    step = (
        '{"ph":"X","cat":"user_annotation","name":"step %(i)d","pid":9,"tid":9,"ts":%(ts)d,'
        '"dur":5},{"ph":"X","cat":"cuda_runtime","name":"cudaLaunchKernel","pid":9,"tid":9,'
        '"ts":%(ts)d,"dur":1,"args":{"correlation":%(i)d}},{"ph":"X","cat":"kernel","name":"k",'
        '"ts":%(ts)d,"dur":3,"args":{"device":0,"correlation":%(i)d,"grid":[%(i)d,1,1]}},\n'
    )
    with path.open("w") as file:
        file.write('{"traceEvents":[')
        file.writelines(step % {"i": i, "ts": EPOCH_US + 10 * i} for i in range(kernels, 0, -1))
        file.write("{}]}")
    return path


def peak_kib(daemon, *arguments):
    """The most memory that a command holds."""
    command = ["time", "-f", "%M", KPROFCTL, "--dir", daemon.dir, *arguments]
    return int(run(*command).stderr)


def read_frame(connection):
    header = connection.recv(4, socket.MSG_WAITALL)
    frame = bytearray(header)
    while header and len(frame) < 4 + struct.unpack("<I", header)[0]:
        more = connection.recv(4 + struct.unpack("<I", header)[0] - len(frame))
        assert more, "the connection ended inside a frame"
        frame += more
    return bytes(frame)


class Relay:
    """A socket folder that passes an import on to a daemon, and can stop it half-way."""

    def __init__(self, folder, daemon):
        self.dir = folder
        self.path = folder / "ingest/ingest.sock"
        self.target = daemon.dir / "ingest/ingest.sock"
        self.path.parent.mkdir(parents=True)
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.settimeout(TIMEOUT)
        self.listener.bind(str(self.path))
        self.listener.listen()

    def _accept_source(self):
        while True:
            client, _ = self.listener.accept()
            client.settimeout(TIMEOUT)
            if hello := read_frame(client):
                return client, hello
            client.close()

    @contextlib.contextmanager
    def half_way(self):
        """The first batch is stored, which the import does not know. Afterwards the way is free."""
        from proto.ingest_pb2 import FromSource, ToSource

        client, frame = self._accept_source()
        with self.listener, client, socket.socket(socket.AF_UNIX) as upstream:
            upstream.settimeout(TIMEOUT)
            upstream.connect(str(self.target))
            upstream.sendall(frame)
            client.sendall(read_frame(upstream))
            while not FromSource.FromString(frame[4:]).HasField("batch"):
                frame = read_frame(client)
                upstream.sendall(frame)
            assert ToSource.FromString(read_frame(upstream)[4:]).stored_batch == 1
            yield
            self.path.unlink()
            self.path.symlink_to(self.target)


def rank_events(rank, steps=3):
    """Operators that launch a kernel each. All ranks use device 0 and the same correlation ids."""
    events = []
    for step in range(steps):
        ts, ids = EPOCH_US + 100 * step, dict(pid=500 + rank, tid=500 + rank)
        events += [
            host_event("cpu_op", f"op{rank}", ts, 9, **ids),
            host_event("cuda_runtime", "cudaLaunchKernel", ts + 1, 1, **ids, correlation=step + 1),
            kernel(ts=ts + 10, dur=10 + rank, correlation=step + 1),
        ]
    return events


def merged_document(pids, steps=3):
    """What a merging tool writes. `pids` has a format for each rank's pids."""
    events = [
        event | {"pid": pid.format(event["pid"])}
        for rank, pid in enumerate(pids)
        for event in rank_events(rank, steps)
    ]
    return document(events, distributedInfo={"rank": 0})


def paddle_document(steps=3):
    events = []
    for step in range(steps):
        ts, took = EPOCH_US + 100 * step, f"[0.0{10 + step % 3} ms]"
        events += [
            host_event("Forward", f"Linear{took}", ts, 9, tid="100(Python)"),
            host_event(
                "CudaRuntime", f"launch{took}", ts + 1, 1, tid="100(C++)", correlation_id=step + 1
            ),
            kernel(f"gemm[4]{took}", ts + 10, 10, correlation_id=step + 1) | {"cat": "Kernel"},
        ]
    return document(events)


def xpu_document(steps=3):
    return document(rank_events(0, steps)).replace("cuda_runtime", "xpu_runtime")
