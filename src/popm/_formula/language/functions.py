"""What a formula may call, and what its operators mean: numbers are float64 in all arithmetic."""

import ast
from functools import partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline

from ..._typing import Array
from . import library


class Marked(NamedTuple):
    """What C() gives: values that are marked as levels."""

    data: Any
    contrasts: Any = None
    levels: Any = None
    spans_intercept: bool = True


def _hashed(data: Any, levels: int, contrasts: Any = None, spans_intercept: bool = False) -> Marked:
    return Marked(library.hashed_codes(data, levels), contrasts, range(levels), spans_intercept)


def _number(values: Any) -> Any:
    """Whole numbers would overflow, and numpy adds flags by a logical or."""
    is_whole = getattr(getattr(values, "dtype", None), "kind", "") in ("b", "i", "u")
    return values.astype(float) if is_whole else values


def _log(x: Any, base: float | None = None) -> Any:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def natural_spline(
    x: Any,
    df: int | None = None,
    knots: Any = None,
    intercept: bool = False,
    Boundary_knots: Any = None,
    *,
    _state: dict[str, Any],
) -> dict[int, Array]:
    """The basis of `ns` in R's splines: cubic B-splines, made linear beyond the boundary knots."""
    x = np.asarray(x, float)
    if not _state:
        ends = np.array([x.min(), x.max()]) if Boundary_knots is None else np.sort(Boundary_knots)
        if knots is None:
            knots = _quantile_knots(x, max((df or 1) - 1 - intercept, 0), *ends)
        every = np.sort(np.append(np.repeat(ends, 4), knots))
        weights = np.eye(len(every) - 4)[:, 0 if intercept else 1 :]
        bends = BSpline(every, weights, 3)(ends, nu=2)
        straight = np.linalg.qr(bends.T + 0.0, mode="complete").Q[:, 2:]
        _state.update(ends=ends, spline=BSpline(every, weights @ straight, 3))
    inside, spline = np.clip(x, *_state["ends"]), _state["spline"]
    basis = spline(inside) + (x - inside)[:, None] * spline(inside, nu=1)
    return dict(enumerate(basis.T, 1))


def _quantile_knots(x: Array, count: int, low: float, high: float) -> Array:
    """As in R 4.3, a knot on the boundary moves an eighth of the way to the next."""
    knots = np.quantile(x[(x >= low) & (x <= high)], np.arange(1, count + 1) / (count + 1))
    if count and ((knots == low).all() or (knots == high).all()):
        raise ValueError("most values are equal, so the knots would be too; pass knots=[...]")
    if count:
        knots[knots == low] += (knots[knots > low].min() - low) / 8
        knots[knots == high] -= (high - knots[knots < high].max()) / 8
    return knots


def _bands(cut: Any, x: Any, *args: Any, _state: dict[str, Any], **options: Any) -> Any:
    """Edges that come from the fitted rows are kept, and the outer bands are then open-ended."""
    if cut is pd.cut and np.ndim(args[0] if args else options["bins"]):
        return cut(x, *args, **options)
    if not _state:
        bands, edges = cut(x, *args, retbins=True, **options)
        _state.update(edges=edges[1:-1], dtype=bands.dtype)
    codes = _state["edges"].searchsorted(x, "left" if options.get("right", True) else "right")
    if isinstance(_state["dtype"], pd.CategoricalDtype):
        codes = pd.Categorical.from_codes(codes, dtype=_state["dtype"])
    return pd.Series(codes)


_NUMERIC = {name: getattr(np, name) for name in ("log2", "log10", "exp", "exp2", "sqrt")}
_NUMERIC |= {"log": _log, "exp10": partial(np.power, 10.0), **library.STATEFUL}
# Names that are no columns, although they are not called.
MODULES = {"np": np, "pd": pd, "int": int, "float": float, "str": str, "bool": bool}
MODULES |= library.CONTRASTS
# A stored result holds code that calls these, so their names must stay.
FUNCTIONS: dict[str, Any] = MODULES | _NUMERIC
FUNCTIONS |= {"C": Marked, "I": lambda values: values, "hashed": _hashed, "lag": library.LAG}
FUNCTIONS["_number"] = _number
# What remembers the fitted rows, by the name that a formula calls.
STATEFUL = library.STATEFUL | {"ns": natural_spline}
STATEFUL |= {"pd.cut": partial(_bands, pd.cut), "pd.qcut": partial(_bands, pd.qcut)}


def with_meaning(tree: ast.Expression) -> str:
    """Code in which arithmetic is on float64, and logic works row by row."""
    return ast.unparse(_Meaning().visit(tree))


def _call(function: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(function), list(arguments), [])


def _as_number(node: ast.expr) -> ast.expr:
    return node if isinstance(node, ast.Constant | ast.Starred) else _call("_number", node)


class _Meaning(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.op, ast.Add | ast.Sub | ast.Mult | ast.Pow):
            node.left, node.right = _as_number(node.left), _as_number(node.right)
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.op, ast.Not | ast.Invert):
            return _call("np.logical_not", node.operand)
        return ast.UnaryOp(node.op, _as_number(node.operand))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        function = "np.logical_and" if isinstance(node.op, ast.And) else "np.logical_or"
        return reduce(partial(_call, function), map(self.visit, node.values))

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        sides = pairwise(map(self.visit, [node.left, *node.comparators]))
        each: list[ast.expr] = [
            ast.Compare(a, [op], [b]) for op, (a, b) in zip(node.ops, sides, strict=True)
        ]
        return reduce(partial(_call, "np.logical_and"), each)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        name = ast.unparse(node.func)
        self.generic_visit(node)
        is_ufunc = name[:3] == "np." and isinstance(getattr(np, name[3:], None), np.ufunc)
        if is_ufunc or name in _NUMERIC:
            node.args = list(map(_as_number, node.args))
        elif isinstance(node.func, ast.Attribute) and node.func.attr in ("pow", "mul", "add"):
            node.func.value = _as_number(node.func.value)
        return node
