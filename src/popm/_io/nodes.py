"""Checked access to a document that is not trusted."""

import math
import reprlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, is_dataclass
from typing import Any

import numpy as np

from .._typing import Array

LARGEST_INTEGER = 2**53  # beyond it, other languages' JSON readers lose digits


class Invalid(ValueError):
    """The document breaks the format."""


class Unsavable(TypeError):
    """The format has no place for a value."""


@dataclass(frozen=True)
class Node:
    """A JSON value, an array or what was made of them, and its place for messages."""

    value: Any
    where: str

    def require(self, holds: Any, wording: str) -> None:
        if not holds:
            raise Invalid(f"{self.where} must {wording}")

    def __getitem__(self, key: str) -> "Node":
        held = vars(self.value) if is_dataclass(self.value) else self.value
        self.require(type(held) is dict and key in held, f"have the field {key!r}")
        return Node(held[key], f"{self.where}.{key}")

    def fields(self, known: Collection[str] | None = None) -> dict[str, "Node"]:
        """An object's fields, which must be among the `known`."""
        self.require(type(self.value) is dict, "be an object")
        if known is not None and (unknown := self.value.keys() - known):
            raise Invalid(f"{self.where} has the unknown field {reprlib.repr(min(unknown))}")
        return {key: self[key] for key in self.value}

    def record(self, *keys: str) -> list["Node"]:
        """The fields of an object that has just these."""
        self.fields(keys)
        return [self[key] for key in keys]

    @property
    def tag(self) -> str | None:
        """The name of an object's only field."""
        return next(iter(self.value)) if type(self.value) is dict and len(self.value) == 1 else None

    def tagged(self, tags: Collection[str]) -> tuple[str, "Node"]:
        tag = self.tag
        if tag is None:
            raise Invalid(f"{self.where} must be an object with one field, which names its type")
        self.require(tag in tags, f"be of a type that belongs here, not {reprlib.repr(tag)}")
        return tag, self[tag]

    def items(self, count: int | None = None) -> list["Node"]:
        self.require(type(self.value) in (list, tuple), "be a list")
        self.require(count in (None, len(self.value)), f"have {count} items")
        return [Node(item, f"{self.where}[{at}]") for at, item in enumerate(self.value)]

    def item(self, at: int, count: int) -> "Node":
        return self.items(count)[at]

    def text(self, *choices: str, longest: float = math.inf) -> str:
        self.require(type(self.value) is str, "be text")
        self.require(len(self.value) <= longest, f"have at most {longest} characters")
        self.require(not choices or self.value in choices, f"be one of {', '.join(choices)}")
        return self.value

    def integer(self, least: int = 0, most: int = LARGEST_INTEGER) -> int:
        holds = type(self.value) is int and least <= self.value <= most
        self.require(holds, f"be an integer from {least} to {most}")
        return self.value

    def number(self, least: float = -math.inf, most: float = math.inf) -> float:
        value = self.value
        is_whole = type(value) is int and abs(value) <= LARGEST_INTEGER
        holds = is_whole or (type(value) is float and math.isfinite(value))
        self.require(holds and least <= value <= most, f"be a finite number in [{least}, {most}]")
        return float(value)

    def array(self, *shape: int | None, dtype: str = "float64") -> Array:
        """None in `shape` allows any length."""
        array = self.value
        self.require(type(array) is np.ndarray, "be an array")
        self.require(array.dtype == dtype, f"have dtype {dtype}, not {array.dtype}")
        fits = array.ndim == len(shape) and all(
            wanted in (None, size) for wanted, size in zip(shape, array.shape, strict=True)
        )
        self.require(fits, f"have shape {shape}, not {array.shape}".replace("None", "any"))
        self.require(np.isfinite(array).all(), "be finite")
        return array

    @contextmanager
    def building(self, what: str) -> Iterator[None]:
        """For calls into other libraries, which refuse bad values in many ways."""
        try:
            yield
        except (Invalid, ImportError, MemoryError):
            raise
        except Exception as error:
            raise Invalid(f"{self.where} must be {what} ({str(error)[:100]})") from None
