"""The encodings of 0.2.0, which had one class for every kind of column."""

from typing import Any

from .._data.columns import Column as Rule
from .._encoding.encoding import Encoder
from .._encoding.kinds import Category, Quantity, Unused
from .._encoding.terms import Factor
from .._encoding.terms import Term as Effects
from .._stored import stand_in

__all__ = ["Column", "Factor", "Term", "column", "term"]


def column(name: str, kind: str, levels: Any, **old: Any) -> Encoder:
    """Text was read as a number in any currency, and a time with an offset in UTC."""
    if kind in ("constant", "identifier"):
        return Unused(name, kind)
    if kind == "category":
        return Category(Rule(name, kind, levels))
    order = {None: None, True: "dmy", False: "mdy"}[old["day_first"]]
    zone = old["zone"] or ("UTC" if kind == "date" else None)
    rule = Rule(name, kind, levels, None, old["decimal"], order, zone, old["may_be_codes"])
    return Quantity(rule, old["fill"], old["low"], old["high"])


def term(factors: Any, keys: Any, effects: Any, variances: Any) -> Effects:
    return Effects(factors, keys, effects)


Column = stand_in("column")
Term = stand_in("term")
