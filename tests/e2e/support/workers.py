"""A Python program whose workers record ranges and end abruptly: workers.py LIBKPROF WAY SECONDS.

Each of 400 tasks is one range that lasts that long. It prints the pids of those that ran any.
"""

import ctypes
import functools
import json
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor

TASKS = 400
WORKERS = 4
FORK = multiprocessing.get_context("fork")


@functools.cache
def library():
    return ctypes.CDLL(sys.argv[1])


def task(_number):
    assert library().kprof_range_begin(b"task", 0, 1) == 0
    time.sleep(float(sys.argv[3]))
    assert library().kprof_range_end() == 0
    return os.getpid()


def fork_one_at_a_time():
    """Each child records one range and ends at once. The parent has a source of its own."""
    library().kprof_range_begin(b"parent", 0, 1)
    library().kprof_range_end()
    for _ in range(40):
        child = os.fork()
        if not child:
            task(0)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
        yield child


def close_pool():
    pool = FORK.Pool(WORKERS)
    pids = pool.map(task, range(TASKS))
    pool.close()
    pool.join()
    return pids


def terminate_pool():
    with FORK.Pool(WORKERS) as pool:
        return pool.map(task, range(TASKS))


def shut_down_executor():
    with ProcessPoolExecutor(WORKERS, FORK) as executor:
        return list(executor.map(task, range(TASKS)))


WAYS = {
    "fork": fork_one_at_a_time,
    "close": close_pool,
    "terminate": terminate_pool,
    "executor": shut_down_executor,
}

if __name__ == "__main__":
    print(json.dumps(sorted(set(WAYS[sys.argv[2]]()))))
