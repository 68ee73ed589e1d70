"""Threads, and what this build is made of."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate

import numpy as np

from pooling import _kernels
from pooling._core.checks import integer
from pooling._runtime import (
    COMPILER,
    LIMIT,
    MOST_THREADS,
    OPENMP,
    choose_threads,
    mark_forked,
    set_default_caps,
    thread_count,
)

VERSION = "0.2.0"
_FORKED_WITHOUT_EXEC = 0x40  # Linux's PF_FORKNOEXEC


def set_num_threads(n: int | None) -> None:
    """Set how many threads a large call uses, for the whole process.

    Parameters
    ----------
    n : int or None
        From 1 to 1024. ``None`` restores the default, which follows ``OMP_NUM_THREADS``, threadpoolctl,
        CPU affinity and a container's CPU quota, and is 1 in a forked process.

    Examples
    --------
    >>> pooling.set_num_threads(1)
    >>> pooling.get_num_threads()
    1
    >>> pooling.set_num_threads(None)
    """
    choose_threads(0 if n is None else integer("n", n, 1, MOST_THREADS))


def get_num_threads() -> int:
    """Return how many threads a large call in this context may use.

    Returns
    -------
    int
        Always 1 in a build without OpenMP.

    Examples
    --------
    >>> pooling.get_num_threads() >= 1
    True
    """
    return thread_count()


@contextmanager
def thread_limit(n: int) -> Iterator[None]:
    """Cap the threads of the calls that this Python thread or asyncio task makes inside a ``with`` block.

    Of nested limits, the least holds.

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
    with LIMIT.set(min(LIMIT.get(), integer("n", n, 1, MOST_THREADS))):
        yield


def show_config() -> None:
    """Print the version, the compiler, whether OpenMP is built in, and the instruction set in use.

    Examples
    --------
    >>> pooling.show_config()
    version: ...
    """
    print(f"version: {VERSION}")
    print(f"numpy: {np.__version__}")
    print(f"compiler: {COMPILER}")
    print(f"openmp: {OPENMP or 'not built in, so every call runs on one thread'}")
    print(f"instruction set: {_kernels.instruction_set}")
    print(f"threads: {get_num_threads()}")


def _read(path: str) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def _quota_in(folder: str) -> int | None:
    version_1 = _read(f"{folder}/cpu.cfs_quota_us") + " " + _read(f"{folder}/cpu.cfs_period_us")
    try:
        quota, period = map(int, (_read(f"{folder}/cpu.max") or version_1).split())
    except ValueError:
        return None
    return -(-quota // period) if quota > 0 and period > 0 else None


def cpu_quota(root: str = "/sys/fs/cgroup", groups: str = "/proc/self/cgroup") -> int | None:
    """Return the cores that this process's control group and those above it allow; OpenMP does not look at this."""
    folders = {root, f"{root}/cpu"}
    for line in _read(groups).splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or "cpu" in controllers.split(","):
            folders.update(accumulate([root + "/cpu" * bool(controllers), *path.split("/")[1:]], os.path.join))
    return min(filter(None, map(_quota_in, folders)), default=None)


def _was_forked() -> bool:
    """Tell whether a fork came before this import, when no fork handler could see it."""
    fields = _read("/proc/self/stat").rpartition(")")[2].split()
    return bool(fields and int(fields[6]) & _FORKED_WITHOUT_EXEC)


os.register_at_fork(after_in_child=mark_forked)
if _was_forked():
    mark_forked()
_chosen_by_user = "OMP_NUM_THREADS" in os.environ
_quota = None if _chosen_by_user else cpu_quota()
set_default_caps(min(_quota or MOST_THREADS, MOST_THREADS), not _chosen_by_user)
