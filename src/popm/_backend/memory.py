"""Refuses work that cannot fit in memory, before anything is allocated."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from .native import address_room

_SMALL = 2**27  # not worth asking the system about
_ROOT = Path("/")
# By the controller's name in /proc/self/cgroup, which version 2 leaves empty: the folder, the files
# of the limit and of the use, and the lines of memory.stat for cache that the system can take back.
_CGROUPS = {
    "": ("sys/fs/cgroup", "memory.max", "memory.current", "inactive_file active_file"),
    "memory": (
        "sys/fs/cgroup/memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        "total_inactive_file total_active_file",
    ),
}


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _table(path: Path) -> dict[str, int]:
    return {name: int(value) for name, value, *_ in map(str.split, _read(path).splitlines())}


def _cgroup_rooms() -> Iterator[int]:
    """The bytes left in the process's control group, and in each group that holds it."""
    for line in _read(_ROOT / "proc/self/cgroup").splitlines():
        _, controllers, own = line.split(":", 2)
        for controller in _CGROUPS.keys() & controllers.split(","):
            mount, limit_file, use_file, cache = _CGROUPS[controller]
            group = PurePosixPath(own.lstrip("/"))
            for folder in (_ROOT / mount / path for path in (group, *group.parents)):
                if (limit := _read(folder / limit_file)).isdecimal():
                    stat = _table(folder / "memory.stat")
                    cached = sum(stat.get(name, 0) for name in cache.split())
                    yield int(limit) - int(_read(folder / use_file) or 0) + cached


def available_bytes() -> float:
    """The least of free memory, the room in a container and the room under `ulimit -v`."""
    rooms = [float("inf"), *_cgroup_rooms()]
    if sys.platform != "win32":
        rooms.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    if (kibibytes := _table(_ROOT / "proc/meminfo").get("MemAvailable:")) is not None:
        rooms.append(1024 * kibibytes)
    if (room := address_room()) is not None:
        rooms.append(room)
    return max(min(rooms), 0)


def require_memory(size: float, work: str, remedy: str) -> None:
    if size > _SMALL and size > (available := available_bytes()):
        raise ValueError(
            f"{work} needs about {size / 2**30:,.1f} GiB of memory, but "
            f"{available / 2**30:,.1f} GiB is available; {remedy}"
        )
