"""Threads, and what this build is made of."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from pooling import _kernels, _runtime
from pooling._core.checks import integer

VERSION = "0.1.0"
MOST_THREADS = 1024
_FORKED_WITHOUT_EXEC = 0x40  # Linux's PF_FORKNOEXEC


def set_num_threads(n: int | None) -> None:
    """Set how many threads a large call uses, for the whole process.

    Parameters
    ----------
    n : int or None
        From 1 to 1024. ``None`` restores the default, which follows ``OMP_NUM_THREADS``, threadpoolctl,
        CPU affinity and a container's CPU quota.

    Examples
    --------
    >>> pooling.set_num_threads(1)
    >>> pooling.get_num_threads()
    1
    >>> pooling.set_num_threads(None)
    """
    _runtime.choose_threads(0 if n is None else integer("n", n, 1, MOST_THREADS))


def get_num_threads() -> int:
    """Return how many threads a large call from this thread may use.

    Returns
    -------
    int
        Always 1 in a forked process, and in a build without OpenMP.

    Examples
    --------
    >>> pooling.get_num_threads() >= 1
    True
    """
    return _runtime.thread_count()


@contextmanager
def thread_limit(n: int) -> Iterator[None]:
    """Cap the threads of the calls that this Python thread makes inside a ``with`` block.

    Parameters
    ----------
    n : int
        From 1 to 1024.

    Examples
    --------
    >>> with pooling.thread_limit(1):
    ...     pooling.get_num_threads()
    1
    """
    previous = _runtime.swap_local_limit(integer("n", n, 1, MOST_THREADS))
    try:
        yield
    finally:
        _runtime.swap_local_limit(previous)


def show_config() -> None:
    """Print the version, the compiler, whether OpenMP is built in, and the instruction set in use.

    Examples
    --------
    >>> pooling.show_config()
    version: ...
    """
    print(f"version: {VERSION}")
    print(f"numpy: {np.__version__}")
    print(f"compiler: {_runtime.COMPILER}")
    print(f"openmp: {_runtime.OPENMP or 'not built in, so every call runs on one thread'}")
    print(f"instruction set: {_kernels.instruction_set}")
    print(f"threads: {get_num_threads()}")


def _read(path: str) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def cpu_quota(root: str = "/sys/fs/cgroup") -> int | None:
    """Return the cores that a container may use; OpenMP does not look at this."""
    version_1 = _read(f"{root}/cpu/cpu.cfs_quota_us") + " " + _read(f"{root}/cpu/cpu.cfs_period_us")
    fields = (_read(f"{root}/cpu.max") or version_1).split()
    return math.ceil(int(fields[0]) / int(fields[1])) if fields and fields[0].isdigit() else None


def _was_forked() -> bool:
    """Tell whether a fork came before this import, when no fork handler could see it."""
    fields = _read("/proc/self/stat").rpartition(")")[2].split()
    return bool(fields and int(fields[6]) & _FORKED_WITHOUT_EXEC)


os.register_at_fork(after_in_child=_runtime.mark_forked)
if _was_forked():
    _runtime.mark_forked()
if "OMP_NUM_THREADS" not in os.environ and (_quota := cpu_quota()):
    _runtime.set_cpu_quota(_quota)
