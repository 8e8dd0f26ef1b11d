"""The one door to the compiled core: its instruction set and its threads."""

import os
import sys
from contextvars import ContextVar
from functools import cache
from pathlib import Path

import joblib
import numpy
import scipy.linalg

from .._version import __version__
from .blas_threads import BlasHold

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


@cache
def _cpus(affinity: int) -> int:
    """Within a container's CPU quota. That is read from files, so once for each affinity."""
    return int(joblib.cpu_count())


def _available() -> int:
    cpus = _cpus(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0)
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cpus, int(limit) if limit.isdecimal() and int(limit) else _MOST_THREADS)


class using:
    """Run native calls on `n_threads` threads. None keeps the caller's choice."""

    def __init__(self, n_threads: int | None) -> None:
        count = (_requested.get() or (_available(),))[0] if n_threads is None else int(n_threads)
        self._count, self._capped = min(count, _MOST_THREADS), address_room() is not None

    def __enter__(self) -> None:
        self._token = _requested.set((self._count, self._capped))

    def __exit__(self, *_: object) -> None:
        _requested.reset(self._token)


_blas = BlasHold(core.limit_helpers)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_blas.after_fork)


@cache
def _map_blas_buffers() -> None:
    """Makes numpy's and scipy's OpenBLAS map their first buffers while there is room."""
    if (address_room() or 0) < _ROOM_A_THREAD:
        raise MemoryError("a fit needs 288 MiB of address space to start; raise `ulimit -v`")
    square = numpy.ones((128, 128))
    scipy.linalg.blas.dgemm(1.0, square @ square, square)


class fitting(using):
    """Like `using`, for work that also calls BLAS."""

    def __enter__(self) -> None:
        _blas.acquire()
        try:
            if self._capped:
                _map_blas_buffers()
        except BaseException:
            _blas.release()
            raise
        super().__enter__()

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        _blas.release()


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
