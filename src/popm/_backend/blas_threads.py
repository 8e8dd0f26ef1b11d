"""Holds every BLAS to one thread for as long as a fit runs.

The core cuts matrix products across its own threads. Idle BLAS threads would spin and take the
cores from them, and numpy's and scipy's pools would do the same to each other.
"""

import ctypes
import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any

from threadpoolctl import ThreadpoolController

# The functions that read a library's number of threads, and that set it.
_Limit = tuple[Callable[[], int], Callable[[int], Any]]


def _thread_setter(library: Any) -> str | None:
    """The C function that limits the calling thread, if this BLAS keeps a limit for each thread."""
    if library.internal_api == "mkl":
        return "MKL_Set_Num_Threads_Local"
    by_openmp = library.internal_api == "openblas" and library.threading_layer == "openmp"
    return "omp_set_num_threads" if by_openmp else None


def _limit_of(library: Any) -> _Limit:
    # OpenBLAS's controller is slow, and obeys one thread alone, though any may end the last fit.
    if library.internal_api == "openblas" and not _thread_setter(library):
        for name in library.check_symbols:
            if hasattr(library.dynlib, name):
                return library.dynlib[name], library.dynlib[name.replace("_get_", "_set_")]
    return library.get_num_threads, library.set_num_threads


class _Limits:
    """The first holder lowers the limits, and the last one restores them."""

    def __init__(self) -> None:
        self._holders = 0
        self._before: list[tuple[Callable[[int], Any], int]] = []

    def lower(self, limits: list[_Limit]) -> None:
        if not self._holders:
            self._before = [(write, n) for read, write in limits if (n := read()) != 1]
            for write, _ in self._before:
                write(1)
        self._holders += 1

    def restore(self) -> None:
        self._holders -= 1
        if not self._holders:
            for write, count in self._before:
                write(count)


class _OwnLimits(_Limits, threading.local):
    """The same, within each thread."""


class BlasHold:
    """`limit_helpers` takes the address of a C function for the core's own threads to call."""

    def __init__(self, limit_helpers: Callable[[int], None]) -> None:
        self._limit_helpers, self._lock = limit_helpers, threading.Lock()
        self._shared, self._own = _Limits(), _OwnLimits()

    @cached_property
    def _libraries(self) -> tuple[list[_Limit], list[_Limit]]:
        """Those with one limit for the process, and those with one for each thread."""
        shared: list[_Limit] = []
        own: list[_Limit] = []
        for library in ThreadpoolController().select(user_api="blas").lib_controllers:
            name = _thread_setter(library)
            (own if name else shared).append(_limit_of(library))
            if name and (setter := getattr(library.dynlib, name, None)):
                self._limit_helpers(ctypes.cast(setter, ctypes.c_void_p).value or 0)
        return shared, own

    def acquire(self) -> None:
        with self._lock:
            shared, own = self._libraries
            self._shared.lower(shared)
            self._own.lower(own)

    def release(self) -> None:
        with self._lock:
            self._own.restore()
            self._shared.restore()

    def after_fork(self) -> None:
        self._lock = threading.Lock()  # another thread may have held it
