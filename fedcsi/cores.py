"""Use of the machine's cores: one UE or one batch to a core, and one thread within it.

The result of a floating-point sum depends on how it is split among threads. Work that runs on one
thread gives the same numbers whatever the engine and however many cores there are.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import threadpool_limits


def available() -> int:
    """Return the number of cores that this process may use."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def single_threaded() -> Iterator[None]:
    """Keep BLAS and, if it is imported, torch to one thread for each calling thread."""
    torch = sys.modules.get("torch")
    threads = torch and torch.get_num_threads()
    with threadpool_limits(1):
        if torch:
            torch.set_num_threads(1)
        try:
            yield
        finally:
            if torch:
                torch.set_num_threads(threads)
