"""The GPU records of a small training job, whose idle time has known causes."""

from wire import EPOCH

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


def training(steps, start=EPOCH, loader=lambda step: INPUT):
    """A step takes one second, unless `loader` gives it another wait for its batch."""
    records, now = [], start - loader(0)
    for step in range(steps):
        for idle, duration, fields in step_work(loader(step)):
            now += idle
            place = {"device": 0, "stream": 7, "correlation": len(records) + 1}
            records.append({**fields, **place, "start": now, "duration": duration})
            now += duration
    return records
