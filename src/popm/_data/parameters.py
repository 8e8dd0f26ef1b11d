"""Checks of hyper-parameters. A name means the same thing wherever it appears."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from .._backend.native import core

LINKS = tuple(core.link_names())
KERNELS = (
    "rbf",
    "linear",
    "polynomial",
    "poly",
    "laplacian",
    "matern32",
    "matern52",
    "precomputed",
)


class Rule(NamedTuple):
    wording: str
    holds: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            f"{self.wording}, or {other.wording}", lambda v: self.holds(v) or other.holds(v)
        )


def _is_number(value: Any) -> bool:
    return type(value) in (float, int) or (isinstance(value, Real) and not isinstance(value, bool))


def one_of(*names: str) -> Rule:
    wording = ("one of " if names[1:] else "") + ", ".join(map(repr, names))
    return Rule(wording, lambda value: isinstance(value, str) and value in names)


def integer(least: int) -> Rule:
    return Rule(
        f"an integer of at least {least}",
        lambda v: isinstance(v, int | Integral) and not isinstance(v, bool) and int(v) >= least,
    )


def _is_grid(values: Any) -> bool:
    listed = isinstance(values, list | tuple) or (
        isinstance(values, np.ndarray) and values.ndim == 1
    )
    return listed and len(values) > 0 and all(POSITIVE.holds(value) for value in values)


NONE = Rule("None", lambda value: value is None)
POSITIVE = Rule("a finite number above 0", lambda v: _is_number(v) and 0 < v < math.inf)
NOT_NEGATIVE = Rule("a finite number, 0 or more", lambda v: _is_number(v) and 0 <= v < math.inf)
FRACTION = Rule("a number between 0 and 1", lambda v: _is_number(v) and 0 < v < 1)
FLAG = Rule("True or False", lambda value: isinstance(value, bool | np.bool_))
_GRID = NONE | Rule("a list of numbers above 0", _is_grid)
_GENERATOR = Rule(
    "a numpy random generator", lambda v: isinstance(v, np.random.RandomState | np.random.Generator)
)

_RULES = {
    "alpha": POSITIVE,
    "alphas": _GRID,
    "coef0": NOT_NEGATIVE,
    "degree": Rule("an integer from 1 to 100", lambda v: integer(1).holds(v) and v <= 100),
    "deviation": NOT_NEGATIVE,
    "gamma": NONE | POSITIVE,
    "gammas": _GRID,
    "kernel": one_of(*KERNELS),
    "link": one_of(*LINKS),
    "loss": one_of("log", "maec"),
    "max_iter": integer(1),
    "memory_budget_mb": NOT_NEGATIVE,
    "metric": one_of("isotropic", "diagonal", "full"),
    "monotone": FLAG,
    "n_components": NONE | one_of("auto") | integer(1),
    "n_threads": NONE | integer(1),
    "random_state": NONE | integer(0) | _GENERATOR,
    "rule": one_of("median", "mode"),
    "standardize": FLAG,
    "tol": POSITIVE,
    "unmatched": one_of("raise", "drop"),
    "verbose": FLAG | integer(0),
    "weighting": one_of("rows", "votes", "auto"),
}


def check_parameters(values: Mapping[str, Any], **rules: Rule) -> None:
    """Check each of `values` that has a rule: one given here, or else the usual one."""
    for name, value in values.items():
        rule = rules.get(name) or _RULES.get(name)
        if rule and not rule.holds(value):
            raise ValueError(f"{name} must be {rule.wording}; got {value!r}")


def random_generator(state: Any) -> np.random.Generator:
    """The generator for a `random_state`. A RandomState is advanced, as in scikit-learn."""
    if isinstance(state, np.random.RandomState):
        state = state.randint(2**31)
    return np.random.default_rng(state)
