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
