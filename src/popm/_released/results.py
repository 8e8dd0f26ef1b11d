"""Opens a result of `clm` that 0.2.0 pickled, by turning it into version 1 of the plain form.

Its objects are unpickled into stand-ins, which hold their fields and have no behaviour.
"""

import ast
import re
from collections import namedtuple
from itertools import compress
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from .._data.frames import is_plain
from .._formula import _open_result
from .._formula.language.functions import MODULES
from .._formula.language.text import decode, encode
from .._typing import Array


class StandIn:
    pass


CutModel = RandomTerm = Convergence = Design = Part = Terms = Reader = Units = StandIn
Fitted = Sample = Response = Sampling = Extension = DirichletExtension = RandomEffects = StandIn
Multinomial = Dirichlet = _IndependentVotes = FormulaMixed = _Workspace = StandIn
globals().update(
    (name, namedtuple(name, fields))
    for name, fields in {
        "Errors": "kind matrix df wording notes",
        "Modes": "values covariances slopes",
        "Optimum": "point loss converged iterations error",
        "Request": "covariance n_resamples random_state",
        "Roles": "weights survey_weights strata clusters",
        "Uncertainty": "errors bread flat",
    }.items()
)


class _OldResult:
    def __setstate__(self, state: dict[str, Any]) -> None:
        old = SimpleNamespace(**state)
        fit = _open_result({"version": 1, "call": _call(old), "estimates": _estimates(old)})
        self.__dict__, self.__class__ = vars(fit), type(fit)  # type: ignore[assignment]


CumulativeLinkFit = _OldResult


def _call(old: Any) -> dict[str, Any]:
    sample, design, likelihood = old._fitted.sample, old._fitted.design, old._fitted.likelihood
    response = sample.response
    structures = {"threshold.1": "equidistant", "central": "symmetric", "central.1": "symmetric"}
    options = sample.request._asdict() | sample.sampling.roles._asdict()
    options |= {
        "link": likelihood.link,
        "thresholds": structures.get(design.basis_names[0], "flexible"),
        "offset": design.offset,
        "missing": "drop" if len(old.dropped) else "raise",
        "quadrature": getattr(likelihood, "quadrature", 1),
        "family": "dirichlet" if hasattr(likelihood, "zero_below") else "multinomial",
        "n_threads": old._threads,
        "keeps_last_point": True,
    }
    numeric = response.kind == "labels" and response.classes.dtype.kind in "iuf"
    scores = response.classes if numeric else np.arange(1, len(response.classes) + 1)
    population = _population(sample)
    return {
        "wording": old.formula,
        "options": options,
        "formulas": [
            _terms(part.terms, part.kept)
            for part in (design.location, design.scale, design.nominal)
        ],
        "random": [
            _random(reader) for reader in getattr(likelihood, "readers", ()) if reader.kept[0] == 0
        ],
        "response": vars(response) | {"scores": scores.astype(float)},
        "columns": _arrays(sample.frame),
        "index": sample.index,
        "population": _arrays(population),
        "used": np.arange(len(population)) < len(sample.frame),
        "dropped": old.dropped,
    }


def _arrays(frame: pd.DataFrame) -> dict[str, Any]:
    return {name: x.to_numpy() if is_plain(x.dtype) else x.array for name, x in frame.items()}


def _terms(terms: Any, kept: Array | None = None) -> list[Any]:
    """Each term with the columns that were found aliased, which today's rule might keep."""
    aliased = () if kept is None else tuple(compress(terms.names, ~kept))
    flags = {name for name, levels in terms.levels.items() if levels.dtype == bool}
    return [
        ([_factor(each.expr, flags) for each in term.factors if each.expr != "1"], aliased)
        for term in terms.spec.formula
    ]


def _factor(text: str, flags: set[str]) -> tuple[str, str]:
    """Its label and its code. The operators were numpy's own, and a flag was a number."""
    label = decode(text)
    if re.fullmatch(r"[\d.]+", text):
        return label, text
    if re.fullmatch(r"[\w.]+", text):
        return label, f"_number({encode(label)})" if label in flags else encode(label)
    tree = ast.parse(text, mode="eval")
    called = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node not in called and node.id not in MODULES:
            node.id = encode(decode(node.id))
        elif isinstance(node, ast.Call) and ast.unparse(node.func) == "exp10":
            node.func, node.args = ast.Name("np.power"), [*node.args, ast.Constant(10)]
            called.append(node.func)
    code = ast.unparse(tree)
    return label, code if code.startswith("C(") else f"_number({code})"


def _random(reader: Any) -> tuple[Any, ...]:
    """An uncorrelated term has a reader for each effect, of which this is the first."""
    group, effects = tuple(reader.levels.names), reader.effects
    if effects is None:
        return [([], ())], group, True
    return _terms(effects), group, len(reader.kept) == len(effects.names)


def _population(sample: Any) -> pd.DataFrame:
    """A survey's units with no fitted row were kept only as numbers, and get a row each."""
    roles, units = sample.sampling.roles, sample.sampling.groupings[0]
    names = filter(None, [*roles[:3], *roles.clusters])
    population = sample.frame[list(dict.fromkeys(names))]
    outside = np.setdiff1d(np.arange(len(units.copies)), units.codes)
    if not len(outside):
        return population
    codes = np.append(units.codes, outside)
    population = population.reindex(range(len(codes)))
    if roles.strata:
        population[roles.strata] = units.strata[codes]
    if roles.clusters:
        population[roles.clusters[0]] = codes
    return population


def _estimates(old: Any) -> dict[str, Any]:
    fitted, extension = old._fitted, {}
    design, (errors, bread, flat) = fitted.design, fitted.uncertainty
    if hasattr(old._extension, "modes"):
        likelihood = fitted.likelihood
        extension = {
            "integration": {"quadrature": likelihood.quadrature, "knee": likelihood.knee},
            "axes": [term.to_raw for term in likelihood.terms],
            "modes": [modes._asdict() for modes in old._extension.modes],
            "nested": old._extension.nested,
            "remarks": old._extension.remarks,
        }
    nominal, location, scale = (
        np.array(part.terms.names, object)[part.kept].tolist()
        for part in (design.nominal, design.location, design.scale)
    )
    nominal = [f"{cut}.{name}" for name in nominal for cut in design.basis_names]
    return {
        "names": design.basis_names + nominal + location + [f"scale.{name}" for name in scale],
        "coordinates": {
            part: (getattr(design, part).centre, None) for part in ("nominal", "location", "scale")
        },
        "optimum": fitted.optimum._asdict(),
        "errors": errors._asdict(),
        "bread": bread,
        "flat": flat,
        "extension": extension,
        "convergence": vars(old.convergence),
        "notes": old._notes,
    }
