"""Process-wide settings that shorten start-up and exit. Only the entry points apply them, never a library."""

import atexit
import gc
import os
import sys
from typing import NoReturn

# Imports, records and a sheet's rows allocate many objects and few cycles, so most collections are wasted.
# A load's imports allocate about 100,000 objects.
GC_THRESHOLD = 150_000


def limit_blas_spinning() -> None:
    """Make OpenBLAS's idle threads sleep after 2**20 cycles. Call this before NumPy is imported.

    By default each spins for about 60 ms after the import, which counts against a pod's CPU limit.
    """
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")


def reduce_garbage_collection() -> None:
    """Collect less often. Not for a user's step, whose cycles may refer to large tables."""
    gc.set_threshold(GC_THRESHOLD)


def exit_without_teardown(exit_code: int) -> NoReturn:
    """Exit without finalizing each object, which takes 40 ms after a load.

    The exit handlers run, and this may be one of them. Not for a user's step, which may rely on a finalizer
    to flush a file.
    """
    atexit.unregister(exit_without_teardown)
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(exit_code)
