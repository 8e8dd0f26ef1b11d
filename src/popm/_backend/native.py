"""The one door to the compiled core: its instruction set and its threads."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import numpy
import scipy.linalg
from threadpoolctl import ThreadpoolController

from .._version import __version__

try:
    from . import _core as core
except ImportError as error:
    raise ImportError(
        "popm's compiled core is missing or does not load, and there is no numpy fall-back. "
        "Build it with `pip install .` in the source folder."
    ) from error

__all__ = ["address_room", "core", "fitting", "show_config", "threads", "using"]

if os.environ.get("POPM_ISA"):
    core.select_isa(os.environ["POPM_ISA"])

_MOST_THREADS = 1024
# Addresses that a thread may need: its stack, a heap, and a buffer in OpenBLAS, which spins for
# ever if it cannot map one.
_ROOM_A_THREAD = 288 * 2**20
# The number of threads, and whether the address space is capped.
_requested: ContextVar[tuple[int, bool] | None] = ContextVar("popm_threads", default=None)


def address_room() -> int | None:
    """The bytes left under `ulimit -v`, where that is set and enforced."""
    if sys.platform != "linux":
        return None
    import resource

    cap = resource.getrlimit(resource.RLIMIT_AS)[0]
    if cap == resource.RLIM_INFINITY:
        return None
    return cap - resource.getpagesize() * int(Path("/proc/self/statm").read_text().split()[0])


def threads() -> int:
    """Threads for a native call: as set by `using`, or else all that the process may use."""
    count, capped = _requested.get() or (_available(), True)
    room = address_room() if capped else None
    return count if room is None else max(1, min(count, room // _ROOM_A_THREAD))


def _available() -> int:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cpus or 1, int(limit) if limit.isdecimal() and int(limit) else _MOST_THREADS)


@contextmanager
def using(n_threads: int | None) -> Iterator[None]:
    """Run native calls on `n_threads` threads. None keeps the caller's choice."""
    if n_threads is None:
        n_threads = (_requested.get() or (_available(),))[0]
    token = _requested.set((min(int(n_threads), _MOST_THREADS), address_room() is not None))
    try:
        yield
    finally:
        _requested.reset(token)


@cache
def _blas_libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _set_threads(library: Any, count: int) -> None:
    # From 3.8, threadpoolctl's public setter obeys only the first thread that called it.
    getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


class _BlasHold:
    """Holds every BLAS to one thread for as long as any fit runs.

    The core cuts matrix products across its own threads. Idle BLAS threads would spin and take
    the cores from them, and numpy's and scipy's pools would do the same to each other.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._before: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                counts = [(library, library.get_num_threads()) for library in _blas_libraries()]
                self._before = [(library, count) for library, count in counts if count != 1]
                for library, _ in self._before:
                    _set_threads(library, 1)
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                for library, count in self._before:
                    _set_threads(library, count)

    def after_fork(self) -> None:
        self._lock = threading.Lock()  # another thread may have held it


_blas = _BlasHold()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_blas.after_fork)


@cache
def _map_blas_buffers() -> None:
    """Makes numpy's and scipy's OpenBLAS map their first buffers while there is room."""
    if (address_room() or 0) < _ROOM_A_THREAD:
        raise MemoryError("a fit needs 288 MiB of address space to start; raise `ulimit -v`")
    square = numpy.ones((128, 128))
    scipy.linalg.blas.dgemm(1.0, square @ square, square)


@contextmanager
def fitting(n_threads: int | None) -> Iterator[None]:
    """Like `using`, for work that also calls BLAS."""
    with using(n_threads), _blas:
        if address_room() is not None:
            _map_blas_buffers()
        yield


def show_config() -> None:
    """Print the instruction set, the number of threads and the versions in use.

    The environment variable ``POPM_ISA``, read on import, forces an instruction set.

    Examples
    --------
    >>> import popm
    >>> popm.show_config()  # doctest: +ELLIPSIS
    popm ...
    instruction set: ...
    threads: ...
    """
    print(f"popm {__version__}, built with {core.compiler}")
    print(f"instruction set: {core.active_isa()} (available: {', '.join(core.runnable_isas())})")
    print(f"threads: {threads()}")
    print(f"numpy {numpy.__version__}, scipy {scipy.__version__}")
