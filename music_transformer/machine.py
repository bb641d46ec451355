"""What can be known of the machine without torch."""

import os


def usable_cores() -> int:
    """Those that this process may run on, which on a cluster are fewer than the machine has."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
