"""Sources with chosen durations, for the tests of kprofctl's commands."""

import wire
from wire import MINUTE, common, ingest

# 2026-03-01 03:12:00 UTC
START = wire.EPOCH + 12 * MINUTE
HOSTILE = "=cmd|\"a\",b;'c' \x1b[2J\n\t\\ \u202e\x9b %s %n -- DROP"


class Feed(wire.Source):
    """An imported source with one GPU, which is stored once its `with` ends."""

    def __init__(self, daemon, gpu=0, model="H100", dropped=0, **hello):
        super().__init__(daemon, imported=True, **hello)
        device = common.Device(ordinal=0, index=gpu, uuid=f"GPU-{gpu}", name=model)
        loss = ingest.Loss(cause=common.LOSS_BUFFER_FULL, count=dropped, time_ns=START)
        self.send(devices=[device], losses=[loss] if dropped else [])

    def __exit__(self, *_):
        self.finish()

    def add(self, name, durations, /, start=START, **fields):
        """Records that follow each other with no gap. The fields are those of wire's records."""
        if fields.get("kind") not in ("range", "launch"):
            fields["device"] = 0
        records = []
        for duration in durations:
            records.append({"name": name, "start": start, "duration": duration, **fields})
            start += duration
        self.send(records)

    def span(self, number, from_ns, to_ns):
        self.send(spans=[ingest.Span(number=number, from_ns=from_ns, to_ns=to_ns)])


# A small training job, whose idle time has known causes.
US, MS = 1000, 1_000_000
GPU = [{"ordinal": 0, "index": 0, "uuid": "GPU-0"}]
# What each step waits for, and how long it works.
INPUT, SYNC, LAUNCH, UNEXPLAINED = 300 * MS, 40 * MS, 8 * 500 * US, 20 * MS + 500 * US
COMPUTE, COMMUNICATION, COPY = 600 * MS, 30 * MS, 5 * MS + 500 * US
IDLE = INPUT + SYNC + LAUNCH + UNEXPLAINED
STEP = COMPUTE + COMMUNICATION + COPY + IDLE


def step_work(loader):
    """Triples of the idle time before a record, its duration and its other fields."""
    copy = {"kind": "memcpy", "name": "Memcpy HtoD (Pageable -> Device)", "bytes": 2**20}
    read = {"kind": "memcpy", "name": "Memcpy DtoH (Device -> Pinned)", "bytes": 4}
    return [
        (loader, 5 * MS, copy),
        (0, 50 * MS, {"name": "embed"}),
        # The first short interval is not yet one of many.
        *((500 * US, 50 * MS, {"name": f"layer{i}"}) for i in range(9)),
        (0, 500 * US, read),
        (SYNC, 50 * MS, {"name": "backward"}),
        (20 * MS, COMMUNICATION, {"name": "ncclDevKernel_AllReduce"}),
        *((0, 1250 * US, {"name": f"multi_tensor_apply_kernel<Adam{i}>"}) for i in range(40)),
    ]


def training(steps, start=wire.EPOCH, loader=lambda step: INPUT):
    """A step takes one second, unless `loader` gives it another wait for its batch."""
    records, now = [], start - loader(0)
    for step in range(steps):
        for idle, duration, fields in step_work(loader(step)):
            now += idle
            place = {"device": 0, "stream": 7, "correlation": len(records) + 1}
            records.append({**fields, **place, "start": now, "duration": duration})
            now += duration
    return records
