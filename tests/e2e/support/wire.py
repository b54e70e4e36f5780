"""The two protocols, spoken directly: for records with chosen times, and for bad behaviour."""

import os
import socket
import struct
from array import array

from harness import TIMEOUT

from proto import common_pb2 as common
from proto import control_pb2 as control
from proto import ingest_pb2 as ingest

UNKNOWN = 2**64 - 1
COLUMNS = [
    "shape",
    "start",
    "duration",
    "device",
    "stream",
    "correlation",
    "bytes",
    "graph",
    "thread",
    "depth",
    "self",
    "graph_node",
]
SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
# 2026-03-01 03:00:00 UTC
EPOCH = 1772334000 * SECOND


class RefusedError(Exception):
    def __init__(self, error):
        super().__init__(error.message)
        self.code = error.code


def frame(message):
    data = message if isinstance(message, bytes) else message.SerializeToString()
    return struct.pack("<I", len(data)) + data


def column(name, values):
    """Values may be a list, in which None is not known, or one number for all records."""
    tag = COLUMNS.index(name) if name in COLUMNS else 0
    if isinstance(values, int):
        return ingest.Column(tag=tag, width=0, origin=values, data=b"")
    data = array("Q", (UNKNOWN if value is None else value for value in values)).tobytes()
    return ingest.Column(tag=tag, width=8, origin=0, data=data)


class Connection:
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(TIMEOUT)
        self.socket.connect(str(path))
        self.input = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.input.close()
        self.socket.close()

    def write(self, message):
        self.socket.sendall(frame(message))

    def read(self, kind):
        header = self.input.read(4)
        if len(header) < 4:
            raise EOFError("the daemon hung up")
        message = kind.FromString(self.input.read(struct.unpack("<I", header)[0]))
        if message.HasField("error"):
            raise RefusedError(message.error)
        return message


class Source(Connection):
    """A client of ingest.sock. Keyword arguments are fields of its hello."""

    def __init__(self, daemon, source_id=None, labels=None, wait=True, **hello):
        super().__init__(daemon.dir / "ingest/ingest.sock")
        self.id = source_id or os.urandom(16)
        self.number = 0
        self.stored = 0
        self.names = {}
        self.shapes = {}
        self.orders = []
        pairs = [common.Label(key=key, value=value) for key, value in (labels or {}).items()]
        fields = {"version": 1, "source_id": self.id, "labels": pairs, **hello}
        self.write(ingest.FromSource(hello=ingest.Hello(**fields)))
        if wait:
            self.welcome = self.read(ingest.ToSource).welcome
            self.number = self.stored = self.welcome.stored_batch

    def reset(self):
        self.names, self.shapes = {}, {}
        self.write(ingest.FromSource(definitions=ingest.Definitions(reset=True)))

    def shape_of(self, record, new):
        text = record.get("name", "kernel")
        text = text if isinstance(text, bytes) else text.encode()
        name = (record.get("kind", "kernel"), text, record.get("category"))
        if name not in self.names:
            self.names[name] = len(self.names)
            kind = ingest.Kind.Value(f"KIND_{name[0].upper()}")
            new.names.add(kind=kind, text=text, category=name[2] and name[2].encode())
        shape = (self.names[name], record.get("grid"), record.get("block"))
        if shape not in self.shapes:
            self.shapes[shape] = len(self.shapes)
            new.shapes.add(name=shape[0], shape=common.Shape(grid=shape[1], block=shape[2]))
        return self.shapes[shape]

    def send(self, records=(), **fields):
        """One batch. A record is a dict of name, kind, category, grid, block, metrics, columns."""
        new = ingest.Definitions()
        columns = [column("shape", [self.shape_of(record, new) for record in records])]
        if new.shapes:
            self.write(ingest.FromSource(definitions=new))
        for name in COLUMNS[1:]:
            if any(name in record for record in records):
                columns.append(column(name, [record.get(name) for record in records]))
        metrics = []
        for name in sorted({name for record in records for name in record.get("metrics", ())}):
            values = [record.get("metrics", {}).get(name) for record in records]
            bits = [v if v is None else struct.unpack("Q", struct.pack("d", v))[0] for v in values]
            metrics.append(ingest.MetricColumn(name=name, values=column(None, bits)))
        return self.send_batch(count=len(records), columns=columns, metrics=metrics, **fields)

    def send_batch(self, **fields):
        self.number += 1
        self.write(ingest.FromSource(batch=ingest.Batch(**{"number": self.number, **fields})))
        return self

    def receive(self):
        message = self.read(ingest.ToSource)
        self.stored = max(self.stored, message.stored_batch)
        if message.HasField("order"):
            self.orders.append(message.order)

    def wait_stored(self):
        while self.stored < self.number:
            self.receive()
        return self

    def flush(self, records=(), **fields):
        return self.send(records, flush=True, **fields).wait_stored()

    def finish(self, records=(), **fields):
        self.send(records, goodbye=True, **fields).wait_stored()
        self.close()


def store(daemon, records, devices=(), **hello):
    """A whole source, whose records may be of any kinds and number."""
    source = Source(daemon, **hello)
    source.send(devices=[common.Device(**device) for device in devices])
    families = (("kernel", "memcpy", "memset"), ("range",), ("launch",), ("sync",), ("collective",))
    for family in families:
        chosen = [record for record in records if record.get("kind", "kernel") in family]
        for first in range(0, len(chosen), 8192):
            source.reset()
            source.send(chosen[first : first + 8192])
    source.finish()
    return source


class Control(Connection):
    """A client of control.sock."""

    def __init__(self, daemon):
        super().__init__(daemon.dir / "control.sock")

    def request(self, filters=(), **command):
        pairs = [control.Filter(key=key, value=str(value)) for key, value in dict(filters).items()]
        self.write(control.Request(**{"version": 1, "filters": pairs, **command}))

    def replies(self):
        while not (reply := self.read(control.Reply)).HasField("coverage"):
            yield reply
        yield reply

    def ask(self, filters=(), **command):
        self.request(filters, **command)
        return list(self.replies())
