"""From random terms as written to their likelihood and its fit, new or stored."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from ..._mle.cuts import CutModel
from ..._mle.likelihood import Likelihood
from ..._mle.mixed.likelihood import Mixed
from ..._mle.mixed.refinement import FIRST_NODES, Refinement
from ..._mle.mixed.terms import has_small_groups
from ..fitted import Fitted
from ..language.design import FormulaDesign
from ..sample.sampling import Sample
from .identification import check_identified
from .results import Modes, RandomEffects
from .syntax import Written
from .terms import learn_random

# The outermost weight of a longer rule would underflow.
_MOST_NODES = 100


def mixed_likelihood(
    written: list[Written], frame: pd.DataFrame, plain: Likelihood, quadrature: int | str
) -> Mixed:
    terms = tuple(term for each in written for term in learn_random(each, frame))
    if isinstance(quadrature, str):
        quadrature = FIRST_NODES if has_small_groups(terms) else 1
    if quadrature > _MOST_NODES:
        raise ValueError(f"quadrature must be at most {_MOST_NODES}, not {quadrature}")
    if quadrature > 1 and not has_small_groups(terms):
        raise ValueError(
            f"quadrature={quadrature} needs one grouping factor with one or two effects, such as "
            f"(1 + x | rater), not {' + '.join(term.name for term in terms)}; leave it at 'auto'"
        )
    return Mixed(plain.family, plain.target, plain.weights, terms, quadrature)


def fit_mixed(
    sample: Sample,
    design: FormulaDesign,
    model: CutModel,
    likelihood: Mixed,
    is_auto: bool,
    verbose: bool,
) -> tuple[Fitted, RandomEffects]:
    """If `is_auto`, quadrature takes as many nodes as it needs."""
    check_identified(likelihood, model)
    refined = Refinement(likelihood, model, is_auto, verbose)
    likelihood, remarks = refined.likelihood, refined.remarks()
    fitted = Fitted(model, likelihood, refined.optimum, sample.request, sample, design)
    search, factors = likelihood.search(model), likelihood.factors(fitted.point)
    found, modes = search.examine(fitted.point), []
    nested = {
        (fine, coarse): factors[fine] @ spherical @ factors[coarse].T
        for (fine, coarse), spherical in found.covariances.items()
    }
    for at, (mode, places) in enumerate(zip(found.modes, search.places, strict=True)):
        slopes = factors[at] @ found.mode_slopes[at]
        for i, j in zip(*np.tril_indices(len(places)), strict=True):
            slopes[:, i, places[i, j]] += mode[:, j]
        modes.append(Modes(mode @ factors[at].T + 0.0, nested.pop((at, at)), slopes))
    effects = RandomEffects(likelihood, model, fitted.point, fitted.errors, modes, nested, remarks)
    likelihood.release()
    return fitted, effects


def restored_mixed(fitted: Fitted, stored: Mapping[str, Any]) -> tuple[Fitted, RandomEffects]:
    """The point holds each term's factor along the axes on which the search ended."""
    likelihood = cast(Mixed, fitted.likelihood)
    terms = tuple(
        replace(term.turned(np.linalg.solve(term.to_raw, axes)), to_raw=axes)
        for term, axes in zip(likelihood.terms, stored["axes"], strict=True)
    )
    likelihood = replace(likelihood, terms=terms, **stored["integration"])
    vars(fitted)["likelihood"] = likelihood  # `replace` would lose the stored errors
    parts = [Modes(**each) for each in stored["modes"]], stored["nested"], stored["remarks"]
    return fitted, RandomEffects(likelihood, fitted.model, fitted.point, fitted.errors, *parts)
