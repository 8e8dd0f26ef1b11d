"""Refuses work that cannot fit in memory, before anything is allocated."""

import os
import sys
from pathlib import Path

_SMALL = 2**27  # not worth asking the system about
_CGROUP_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def _read(path: str) -> str:
    try:
        return Path(path).read_text()
    except OSError:
        return ""


def available_bytes() -> float:
    """The least of free memory, a container's limit and the room under `ulimit -v`."""
    limits = [float("inf")]
    if sys.platform != "win32":
        import resource

        page = os.sysconf("SC_PAGE_SIZE")
        limits.append(page * os.sysconf("SC_PHYS_PAGES"))
        cap = resource.getrlimit(resource.RLIMIT_AS)[0]
        if cap != resource.RLIM_INFINITY:
            limits.append(cap - page * int((_read("/proc/self/statm").split() or ["0"])[0]))
    for line in _read("/proc/meminfo").splitlines():
        if line.startswith("MemAvailable:"):
            limits.append(1024 * int(line.split()[1]))
    limits += [int(text) for path in _CGROUP_FILES if (text := _read(path).strip()).isdecimal()]
    return min(limits)


def require_memory(size: float, work: str, remedy: str) -> None:
    if size > _SMALL and size > (available := available_bytes()):
        raise ValueError(
            f"{work} needs about {size / 2**30:,.1f} GiB of memory, but "
            f"{available / 2**30:,.1f} GiB is available; {remedy}"
        )
