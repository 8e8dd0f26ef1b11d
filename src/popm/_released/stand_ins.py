"""Classes that stand in an old pickle for parts whose own classes are gone."""

from collections.abc import Callable
from typing import Any


def stand_in(convert: Callable[..., Any]) -> type:
    """A class whose instance, given its fields by pickle, turns into ``convert(**fields)``.

    pickle fills inner objects first, so the fields are already converted. The result must be an
    instance of a class written in Python, with no slots.
    """

    def become(self: Any, state: dict[str, Any]) -> None:
        part = convert(**state)
        vars(self).update(vars(part))
        self.__class__ = type(part)

    return type(convert.__name__, (), {"__setstate__": become})
