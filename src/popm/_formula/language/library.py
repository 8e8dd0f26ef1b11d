"""All that popm asks of formulaic: its algebra of terms, transforms, contrasts and constraints.

Some of these calls are not public, so pyproject.toml bounds formulaic's version, and
tests/formula/test_formulaic.py checks each.
"""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
from formulaic import FactorValues, Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.transforms import TRANSFORMS
from formulaic.transforms.contrasts import Contrasts, CustomContrasts
from formulaic.utils.cast import as_columns
from formulaic.utils.constraints import LinearConstraints

from ..._typing import Array

# Each takes a dict `_state`, which it fills from the fitted rows and reads for new ones.
STATEFUL = {
    name: TRANSFORMS[name]
    for name in ("bs", "cc", "cr", "cs", "poly", "center", "scale", "standardize")
}
CONTRASTS = {
    name: TRANSFORMS[name] for name in ("contr", "Treatment", "Poly", "Sum", "Helmert", "Diff")
}
LAG = TRANSFORMS["lag"]


def expand(text: str, dot: Sequence[str]) -> list[list[str]] | None:
    """The names and numbers in each term of a right side of plain names. None if it is not one."""
    try:
        formula = Formula(text, _context={"__formulaic_variables_available__": dot})
    except (FormulaicError, SyntaxError, ValueError, TypeError, StopIteration):
        return None
    if not isinstance(formula, SimpleFormula):
        return None
    return [[factor.expr for factor in term.factors] for term in formula]


def fields_of(values: Any) -> tuple[Any, bool]:
    """One column or a dict of them, and whether they add up to a constant."""
    values = as_columns(values)
    if isinstance(values, FactorValues):
        return values.__wrapped__, bool(values.__formulaic_metadata__.spans_intercept)
    return values, False


def contrast_columns(
    contrasts: Any, label: str, levels: list[Any], reduced: bool
) -> tuple[list[str], Array]:
    """The columns' names, and their values at each level."""
    if inspect.isclass(contrasts):
        contrasts = contrasts()
    if not isinstance(contrasts, Contrasts):
        contrasts = CustomContrasts(contrasts)
    table = contrasts.get_coding_matrix(levels, reduced)
    form = contrasts.get_factor_format(levels, reduced)
    fields = contrasts.get_coding_column_names(levels, reduced)
    return [form.format(name=label, field=field) for field in fields], np.asarray(table, float)


def hashed_codes(values: Any, levels: int) -> Array:
    return np.asarray(TRANSFORMS["hashed"](values, levels).__wrapped__)


def constraints(text: str, names: Sequence[str]) -> tuple[Array, Array] | None:
    """A and b, for equations A x = b in plain names. None if they are not such."""
    try:
        found = LinearConstraints.from_spec(text, names)
    except (FormulaicError, RuntimeError, KeyError, ValueError, ZeroDivisionError):
        return None
    return np.asarray(found.constraint_matrix, float), np.asarray(found.constraint_values, float)
