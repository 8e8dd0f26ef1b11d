"""A result of `clm` pickles as versioned plain data: what was read, and what was estimated.

It holds builtins and numpy arrays, and names one function, `popm._open_result`. An option that a
pickle lacks takes its default, so a change of default or of meaning needs a new version.
"""

import copyreg
from dataclasses import astuple, fields
from typing import Any

import numpy as np
import pandas as pd

from .._backend import native
from .._data.messages import quietly
from .._mle.covariance import Errors
from .._mle.fit import Uncertainty
from .._mle.solver import Optimum
from .api import clm, set_up
from .fitted import Convergence, Fitted
from .language.design import Formulas
from .language.text import Expression, ModelTerm, Written
from .mixed.effects import RandomEffects
from .results.result import CumulativeLinkFit
from .results.scatter import sources_of
from .sample.response import Response
from .sample.sampling import Sample

VERSION = 1
# The key that marks a dict as one of pandas' objects, whose own pickles depend on its version.
_KIND = "pandas type"


def _reduce(fit: CumulativeLinkFit) -> tuple[Any, ...]:
    """The point is that of centred columns, since moving it to the user's origin loses digits."""
    fitted, sample = fit._fitted, fit._fitted.sample
    call = {field.name: getattr(sample, field.name) for field in fields(sample)} | {
        "formulas": [[*map(astuple, terms)] for terms in sample.formulas],
        "random": [([*map(astuple, term.effects)], *term[1:]) for term in sample.random],
        "response": vars(sample.response),
    }
    estimates = fitted.uncertainty._asdict() | {
        "errors": fitted.errors._asdict(),
        "names": fitted.design.names,
        "coordinates": {name: (p.centre, p.mixing) for name, p in fitted.design.parts.items()},
        "optimum": fitted.optimum._asdict(),
        "extension": fit._effects.stored() if fit._effects else {},
        "convergence": vars(fit.convergence),
        "notes": fit._notes,
    }
    return _open_result, (_plain({"version": VERSION, "call": call, "estimates": estimates}),)


def _open_result(stored: dict[str, Any]) -> CumulativeLinkFit:
    """It repeats no search or bootstrap."""
    if stored["version"] > VERSION:
        raise ValueError("this result was pickled by a later version of popm; upgrade to open it")
    call, found = _restored(stored["call"]), _restored(stored["estimates"])
    call |= {
        "options": clm.__kwdefaults__ | call["options"],
        "formulas": Formulas(*map(_terms, call["formulas"])),
        "random": [Written(_terms(terms), *rest) for terms, *rest in call["random"]],
        "response": Response(**call["response"]),
    }
    sample, optimum = Sample(**call), Optimum(**found["optimum"])
    with quietly(), native.fitting(sample.options["n_threads"]):
        design, model, likelihood = set_up(sample, found["coordinates"])
        if design.names != found["names"]:
            raise ValueError(
                "the stored terms no longer give the stored parameters; fit them again"
            )
        fitted = Fitted(model, likelihood, optimum, sample.request, sample, design)
        errors = Errors(**found["errors"])
        vars(fitted)["uncertainty"] = Uncertainty(errors, found["bread"], found["flat"])
        effects = RandomEffects.restored(fitted, found["extension"]) if sample.random else None
        sources = sources_of(fitted) if sample.has_scatter else None
    convergence = Convergence(**found["convergence"])
    return CumulativeLinkFit(fitted, effects, sources, convergence, found["notes"])


def _terms(terms: list[Any]) -> list[ModelTerm]:
    return [ModelTerm(tuple(Expression(*each) for each in factors), out) for factors, out in terms]


_open_result.__module__ = "popm"
copyreg.pickle(CumulativeLinkFit, _reduce)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    parts = _pandas_parts(value)
    return value if parts is None else _plain({_KIND: parts[0], "parts": parts[1:]})


def _pandas_parts(value: Any) -> tuple[Any, ...] | None:
    """The name of a builder in `_BUILDERS`, and its arguments."""
    if isinstance(value, pd.RangeIndex):
        return "range", value.start, value.stop, value.step, value.name
    if isinstance(value, pd.MultiIndex):
        return "levels", list(value.levels), list(value.codes), list(value.names)
    if isinstance(value, pd.Index):
        return "index", value.array, value.name
    if not isinstance(value, pd.Series | pd.api.extensions.ExtensionArray):
        return None
    column = pd.Series(value, copy=False)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "categories", column.array.codes, column.cat.categories, column.cat.ordered
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return "times", column.dt.tz_convert(None).to_numpy(), column.dt.tz
    return "array", column.to_numpy()


_BUILDERS: dict[str, Any] = {
    "range": lambda *bounds: pd.RangeIndex(*bounds[:3], name=bounds[3]),
    "levels": lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    "index": lambda values, name: pd.Index(values, name=name, tupleize_cols=False),
    "categories": pd.Categorical.from_codes,
    "times": lambda values, zone: pd.DatetimeIndex(values, tz="UTC").tz_convert(zone).array,
    "array": np.asarray,
}


def _restored(value: Any) -> Any:
    if isinstance(value, dict) and _KIND in value:
        return _BUILDERS[value[_KIND]](*_restored(value["parts"]))
    if isinstance(value, dict):
        return {key: _restored(each) for key, each in value.items()}
    return type(value)(map(_restored, value)) if type(value) in (list, tuple) else value
