"""A result of `clm` pickles as versioned plain data: what was read, and what was estimated.

It holds builtins and numpy arrays, and names one function, `popm._open_result`. An option that a
pickle lacks takes its default, so a change of default or of meaning needs a new version.
"""

import copyreg
from typing import Any

import numpy as np
import pandas as pd

from .._data.messages import quietly
from .api import clm, fit_call
from .call import Call, roles_of
from .fitted import stored_fit
from .language.design import Formulas
from .language.text import plain_terms, restored_terms
from .mixed.syntax import Written
from .results.result import CumulativeLinkFit
from .sample.response import Response

VERSION = 1
# The key that marks a dict as one of pandas' objects, whose own pickles depend on its version.
_KIND = "pandas type"


def _reduce(fit: CumulativeLinkFit) -> tuple[Any, ...]:
    call = fit._call
    read = vars(call) | {
        "formulas": [plain_terms(terms) for terms in call.formulas],
        "random": [(plain_terms(term.effects), *term[1:]) for term in call.random],
        "response": vars(call.response),
        "population": call.population[list(dict.fromkeys(roles_of(call.options).columns))],
    }
    estimates = stored_fit(fit._fitted) | {
        "extension": fit._extension.stored(),
        "convergence": vars(fit.convergence),
        "notes": fit._notes,
    }
    return _open_result, (_plain({"version": VERSION, "call": read, "estimates": estimates}),)


def _open_result(stored: dict[str, Any]) -> CumulativeLinkFit:
    if stored["version"] > VERSION:
        raise ValueError("this result was pickled by a later version of popm; upgrade to open it")
    stored = _restored(stored)
    read = stored["call"]
    read |= {
        "options": clm.__kwdefaults__ | read["options"],
        "formulas": Formulas(*map(restored_terms, read["formulas"])),
        "random": [Written(restored_terms(terms), *rest) for terms, *rest in read["random"]],
        "response": Response(**read["response"]),
    }
    with quietly():
        return fit_call(Call(**read), stored["estimates"])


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
    if isinstance(value, pd.DataFrame):
        return "frame", list(value.items()), len(value)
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
    "frame": lambda columns, rows: pd.DataFrame(dict(columns), pd.RangeIndex(rows), copy=False),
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
