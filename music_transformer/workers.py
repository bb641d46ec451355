"""Worker processes that neither hang on what they inherit nor outlive their parent."""

import ctypes
import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.process import BaseProcess

# A forked worker need not import torch again, nor the user's script, which may have no main guard.
CONTEXT = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")

_PR_SET_PDEATHSIG = 1  # of Linux's prctl


@contextmanager
def starting_workers() -> Iterator[None]:
    """Workers that are forked in this block never collect the garbage that they inherit.

    A forked process has none of its parent's threads. So a finaliser that waits for one, as that
    of an ONNX Runtime session does, would wait for ever.
    """
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def prepare_worker() -> None:
    """A worker's first call. It leaves Ctrl-C to the parent, and ends when the parent does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":  # this works even while native code keeps the thread from running
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    parent = multiprocessing.parent_process()
    threading.Thread(target=_exit_after, args=(parent,), daemon=True).start()


def _exit_after(parent: BaseProcess) -> None:
    parent.join()
    os._exit(1)
