"""Threads for work that numpy and pandas do without the GIL."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .native import address_room, fitting, threads

# On fewer rows, threads mostly wait for each other.
_MANY_ROWS = 10_000


def side_by_side(function: Callable[[Any], Any], items: Iterable[Any], rows: int) -> list[Any]:
    """`function` of each item, which is about so many `rows`. The first item's error is raised."""
    # Under a cap on memory, a thread that calls BLAS may find no room for its buffers.
    if rows < _MANY_ROWS or threads() == 1 or address_room() is not None:
        return list(map(function, items))

    def alone(item: Any) -> Any:
        with fitting(1):
            return function(item)

    with ThreadPoolExecutor(threads()) as pool:
        return list(pool.map(alone, items))
