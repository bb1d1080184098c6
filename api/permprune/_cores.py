"""How many threads the kernels may use."""

import os


def cores_given() -> int:
    """OMP_NUM_THREADS limits NumPy's BLAS too, and process pools set it for their workers."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdecimal() and int(limit):
        return int(limit)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
