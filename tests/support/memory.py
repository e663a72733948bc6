"""A cap on what a block of code may allocate."""

import contextlib
import tracemalloc


@contextlib.contextmanager
def memory_cap(size):
    tracemalloc.start()
    try:
        yield
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < size
