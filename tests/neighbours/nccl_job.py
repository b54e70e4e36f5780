"""nccl_job.py NCCL KPROF CALL...: makes those calls of the real NCCL in a group, inside one range.

With no GPU they all fail, but only after their NVTX calls. NCCL closes a range with a payload only
if it has a communicator to describe, so it gets a block of memory that fails its validity check.
Every word of that block, and so the communicator's hash, is the number that is printed.
"""

import ctypes
import sys

POINTERS = 1 << 19
HALF, FLOAT, SUM = 6, 7, 0


class UniqueId(ctypes.Structure):
    _fields_ = (("internal", ctypes.c_char * 128),)


def main(nccl_path: str, kprof_path: str, *calls: str) -> None:
    nccl, kprof = ctypes.CDLL(nccl_path), ctypes.CDLL(kprof_path)
    zeros = ctypes.create_string_buffer(1 << 20)
    comm = (ctypes.c_void_p * POINTERS)(*[ctypes.addressof(zeros)] * POINTERS)
    new_comm = ctypes.c_void_p()
    child = ctypes.c_void_p(ctypes.addressof(comm))
    count = ctypes.c_size_t(1000)
    print(ctypes.addressof(zeros))
    arguments: dict[str, tuple[object, ...]] = {
        # A rank outside the world is refused even where there is a GPU.
        "ncclCommInitRank": (ctypes.byref(new_comm), 1, UniqueId(), 1),
        "ncclCommSplit": (comm, 0, 0, ctypes.byref(child), None),
        "ncclAllReduce": (None, None, ctypes.c_size_t(1), FLOAT, SUM, None, None),
        "ncclCommFinalize": (comm,),
        "ncclCommDestroy": (comm,),
        "ncclCommAbort": (None,),
        "ncclAllGather": (None, None, count, HALF, comm, None),
        "ncclReduceScatter": (None, None, count, FLOAT, SUM, comm, None),
        "ncclBroadcast": (None, None, count, HALF, 0, comm, None),
        "ncclReduce": (None, None, count, FLOAT, SUM, 0, comm, None),
        "ncclAlltoAll": (None, None, count, HALF, comm, None),
        "ncclSend": (None, count, FLOAT, 1, comm, None),
        "ncclRecv": (None, count, FLOAT, 1, comm, None),
        "ncclGroupEnd": (),
    }
    kprof.kprof_range_begin(b"step", 0, 1)
    nccl.ncclGroupStart()
    for call in calls:
        getattr(nccl, call)(*arguments[call])
    kprof.kprof_range_end()


if __name__ == "__main__":
    main(*sys.argv[1:])
