"""Today's parts from those of 0.2.0 that are retired."""

from functools import partial
from typing import Any

from .._data.columns.column import Column as Rule
from .._encoding import terms
from .._encoding.encoding import Encoder
from .._encoding.kinds import Category, Quantity, Unused
from .._selection.auto import candidates
from .._stored import stand_in

# The classes that pickles ask for.
Column, Term, Factor = stand_in("column"), stand_in("term"), terms.Factor
LinearCandidate, KernelCandidate = stand_in("linear_candidate"), stand_in("kernel_candidate")
SparseKernelCandidate = stand_in("sparse_kernel_candidate")


def column(name: str, kind: str, levels: Any, **old: Any) -> Encoder:
    """One class served every kind. It read a number in any currency, and an offset time in UTC."""
    if kind in ("constant", "identifier"):
        return Unused(name, kind)
    if kind == "category":
        return Category(Rule(name, kind, levels))
    order = {None: None, True: "dmy", False: "mdy"}[old["day_first"]]
    zone = old["zone"] or ("UTC" if kind == "date" else None)
    rule = Rule(name, kind, levels, None, old["decimal"], order, zone, old["may_be_codes"])
    return Quantity(rule, old["fill"], old["low"], old["high"])


def term(factors: Any, keys: Any, effects: Any, variances: Any) -> terms.Term:
    return terms.Term(factors, keys, effects)


def _candidate(kind: type, alpha_step: int, **settings: Any) -> Any:
    """A member of `AutoMembership` was stored as steps on its grids."""
    if "gamma_step" in settings:
        settings["gamma"] = 0.3 * 3.0 ** settings.pop("gamma_step")
    return kind(alpha=10 ** (alpha_step / 2 - 1), **settings)


linear = partial(_candidate, candidates.LinearCandidate)
kernel = partial(_candidate, candidates.KernelCandidate)
sparse_kernel = partial(_candidate, candidates.SparseKernelCandidate)
