"""The wording and the placing of messages."""

import os
import sys
import warnings
from collections.abc import Iterable
from types import FrameType
from typing import Any

import numpy as np

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first caller outside popm."""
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
