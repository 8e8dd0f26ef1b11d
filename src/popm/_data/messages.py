"""The wording and the placing of messages."""

import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any

import numpy as np

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_QUIET = ContextVar("quiet", default=False)


class DataWarning(UserWarning):
    """A remark on input that was read rightly, such as a class that no row has.

    Input that may be misread is refused instead.

    Examples
    --------
    >>> import warnings
    >>> import popm
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", popm.DataWarning)  # or "ignore"
    ...     model = popm.ProportionalOdds().fit([[0], [1], [2], [3]], [1, 2, 1, 2])
    """


@contextmanager
def quietly() -> Iterator[None]:
    """Silence `warn` in this thread alone, as a trial fit needs."""
    token = _QUIET.set(True)
    try:
        yield
    finally:
        _QUIET.reset(token)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first caller outside popm."""
    if _QUIET.get():
        return
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def show(value: Any) -> str:
    return repr(value.item() if isinstance(value, np.generic) else value)


def listing(values: Iterable[Any], most: int = 12) -> str:
    shown = [show(value) for value in values]
    return "[" + ", ".join(shown[:most] + ["..."] * (len(shown) > most)) + "]"
