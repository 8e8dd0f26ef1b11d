"""The text of a formula: its sides, its quoted names, and the columns that it reads.

formulaic evaluates a formula as Python. A quoted name therefore reaches it only as a code of plain
letters and digits, which is turned back in whatever is shown.
"""

import ast
import keyword
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor, Term
from formulaic.transforms import TRANSFORMS

# Beyond formulaic's own transforms.
FUNCTIONS: dict[str, Any] = {"pd": pd, "sqrt": np.sqrt}
# Names that are no columns, although they are not called.
_CONTRASTS = {"contr", "Treatment", "Poly", "Sum", "Helmert", "Diff"}
_VALUES = {"np", "pd", "int", "float", "str", *_CONTRASTS}
# A column with one of these names gets a code too, so that it hides nothing: C(C) is a factor.
_TAKEN = {*TRANSFORMS, *FUNCTIONS, *_VALUES}
_TOKEN = re.compile(
    r"""`(?P<ticked>[^`]*)` | \bQ\(\s*(?P<mark>["'])(?P<quoted>.*?)(?P=mark)\s*\)
    | "[^"]*" | '[^']*' | \^ | (?<![\w.])(?P<bare>\w+)\b(?!\s*(?:[(.]|=(?!=)))""",
    re.VERBOSE,
)
_CODE = re.compile(r"_q((?:[0-9a-f]{2})*)q_")
_BAR = "Write a random effect as (1 | group), added to the main formula"


def encode(name: str) -> str:
    plain = name.isidentifier() and name.isascii() and not keyword.iskeyword(name)
    return name if plain and name not in _TAKEN else f"_q{name.encode().hex()}q_"


def decode(text: str) -> str:
    return _CODE.sub(lambda match: bytes.fromhex(match[1]).decode(errors="replace"), text)


def encode_names(text: str) -> str:
    """`text` with a code for each name in backticks. Strings stay as they are."""

    def swap(match: re.Match[str]) -> str:
        if match[0] == "^":  # a power, as in R; Python's exclusive or would pass unnoticed
            return "**"
        if match["bare"]:
            return encode(match[0]) if match[0] in _TAKEN - _VALUES else match[0]
        name = match["quoted"] if match["ticked"] is None else match["ticked"]
        return match[0] if name is None else encode(name)

    return _TOKEN.sub(swap, text)


def sides(formula: str) -> tuple[list[str], str]:
    """The response's columns, and the right side."""
    if not isinstance(formula, str):
        raise TypeError(f"formula must be text such as 'rating ~ temp', not {formula!r}")
    # A tilde or a plus inside backticks is part of a name.
    found = re.fullmatch(r"((?:`[^`]*`|[^`~])*)~(.*)", formula, re.DOTALL)
    parts = re.findall(r"(?:`[^`]*`|[^`+])+", found[1]) if found else []
    names = [part.strip().removeprefix("`").removesuffix("`") for part in parts]
    if not found or not names or not all(names) or not found[2].strip():
        raise ValueError(
            f"the formula {formula!r} needs a response, a ~ and terms: 'rating ~ temp', or "
            "'low + mid + high ~ temp' for class columns, or 'rating ~ 1'"
        )
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"the response lists {repeated[0]!r} twice; give each class one column")
    return names, found[2]


def right_side(text: str | None, name: str) -> str:
    """The terms of a one-sided formula, whose ~ may be left out."""
    if text is not None and not isinstance(text, str):
        raise TypeError(f"{name} must be a one-sided formula such as '~ temp', not {text!r}")
    return "1" if text is None else text.strip().removeprefix("~")


def parse(text: str, others: Iterable[str] = ()) -> SimpleFormula:
    """The terms of a right side, in which a dot stands for the columns `others`."""
    context = {"__formulaic_variables_available__": [encode(name) for name in others]}
    try:
        formula = Formula(encode_names(text), _context=context)
    except (FormulaicError, SyntaxError) as error:
        reason = decode(re.sub(r"\x1b\[[\d;]*m", "", str(error)).partition("\n")[0])
        remedy = "Put a name with spaces or signs in backticks, and arithmetic inside I(...)"
        remedy = _BAR if "`|`" in reason else remedy
        raise ValueError(f"cannot read {text.strip()!r}: {reason} {remedy}") from None
    if not isinstance(formula, SimpleFormula):
        remedy = "Only the main formula has a left side" if "~" in text else _BAR
        raise ValueError(f"{text.strip()!r} has a ~ or a | out of place. {remedy}")
    return formula


def plain_terms(terms: Iterable[Any]) -> list[list[tuple[str, str]]]:
    return [[(factor.expr, factor.eval_method.value) for factor in term.factors] for term in terms]


def restored_terms(terms: list[list[tuple[str, str]]]) -> list[Any]:
    return [Term(Factor(text, eval_method=method) for text, method in term) for term in terms]


def factor_names(factor: Any) -> list[str]:
    """The names, still encoded, of the columns that one of formulaic's factors reads."""
    if factor.eval_method.value != "python":
        return [factor.expr] if factor.eval_method.value == "lookup" else []
    nodes = list(ast.walk(ast.parse(factor.expr)))
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    names = [node.id for node in nodes if isinstance(node, ast.Name) and node not in called]
    return [name for name in names if name not in _VALUES]


def names_in(terms: Iterable[Any]) -> list[str]:
    factors = (factor for term in terms for factor in term.factors)
    return list(dict.fromkeys(name for factor in factors for name in factor_names(factor)))


def columns_in(terms: Iterable[Any]) -> list[str]:
    return [decode(name) for name in names_in(terms)]
