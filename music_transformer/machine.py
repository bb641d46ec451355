"""What can be known of the machine without torch."""

import math
import os
import sys


def usable_cores() -> int:
    """Those that this process may run on, which on a cluster are fewer than the machine has."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def memory_bytes() -> float:
    """What a process must stay under. Windows refuses an allocation itself, so it has no figure."""
    if sys.platform == "win32":
        return math.inf
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
