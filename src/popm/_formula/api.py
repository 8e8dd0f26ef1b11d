"""`clm` and `anova`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from .._backend import native
from .._data import check_parameters, warn
from .._data.messages import listing
from .._data.parameters import FLAG, NONE, Rule, integer, one_of
from .._mle.multinomial import Multinomial
from .._typing import Array, Table
from .fits.comparisons import sequence
from .fits.covariance import KINDS, Request
from .fits.fitting import Fitted, Sample, fit_model
from .language.design import Formulas, learn_design
from .language.text import columns_in, decode, parse, right_side, sides
from .language.thresholds import STRUCTURES, threshold_basis
from .mixed.fitting import fit_mixed
from .mixed.likelihood import mixed_likelihood
from .mixed.syntax import split_random
from .results.dirichlet import dirichlet_extension, dirichlet_likelihood
from .results.extension import Extension
from .results.result import CumulativeLinkFit
from .results.summary import aliasing_notes, counted, weight_notes
from .sample.frame import (
    column_names,
    describe_gaps,
    doubt_levels,
    far_values,
    find_gaps,
    is_factor,
    keep_rows,
    open_table,
    read_frame,
)
from .sample.response import read_response
from .sample.sampling import Roles, read_sampling, read_weights

_COLUMN = NONE | Rule("the name of a column", lambda value: isinstance(value, str))
_CLUSTERS = _COLUMN | Rule(
    "a list of one or two names",
    lambda v: (
        isinstance(v, list | tuple) and all(map(_COLUMN.holds, v)) and 0 < len(set(v)) == len(v) < 3
    ),
)
_RULES = {
    "thresholds": one_of(*STRUCTURES),
    "counts": NONE | FLAG,
    "weights": _COLUMN,
    "survey_weights": _COLUMN,
    "strata": _COLUMN,
    "offset": _COLUMN,
    "clusters": _CLUSTERS,
    "covariance": one_of(*KINDS),
    "missing": one_of("raise", "drop"),
    "quadrature": integer(1),
    "family": one_of("multinomial", "dirichlet"),
    "n_resamples": integer(2),
}


def clm(
    formula: str,
    data: Table,
    *,
    link: str = "logit",
    classes: Table = None,
    scale: str | None = None,
    nominal: str | None = None,
    thresholds: str = "flexible",
    counts: bool | None = None,
    weights: str | None = None,
    survey_weights: str | None = None,
    strata: str | None = None,
    clusters: str | Sequence[str] | None = None,
    offset: str | None = None,
    covariance: str = "auto",
    missing: str = "raise",
    quadrature: int = 1,
    family: str = "multinomial",
    n_resamples: int = 1000,
    random_state: Any = 0,
    n_threads: int | None = None,
    verbose: bool = False,
) -> CumulativeLinkFit:
    """Fit a cumulative link model to the columns of a frame, by maximum likelihood.

    The share of the classes up to k is, with R's signs,
    ``F((threshold_k + nominal_k - location - offset - random effects) / exp(scale))``.

    Parameters
    ----------
    formula : str
        On the left one column of labels, or a column for each class, lowest first:
        ``"low + mid + high ~ x"``. On the right formulaic's language, and random effects such as
        ``(1 | judge)``. Put a name with spaces or signs in backticks. A formula is run as Python,
        so take none from a stranger; names and levels in the data are never run.
    data : pandas, polars or Arrow table, or dict of columns
        Text and categories are factors. The first level is the reference.
    link : {"logit", "probit", "cloglog", "loglog", "cauchit"}, default="logit"
    classes : list, optional
        From lowest to highest. Word labels need it, unless they are an ordered category.
    scale, nominal : str, optional
        One-sided formulas, such as ``"~ group"``: terms that change the spread of the latent
        score, and terms that move each threshold by its own amount.
    thresholds : {"flexible", "symmetric", "equidistant"}, default="flexible"
    counts : bool, optional
        Whether every vote in the class columns counts, or each row once. By default whole
        numbers are counts, unless every row sums to about 100.
    weights : str, optional
        A column that says how many times each row was seen.
    survey_weights, strata : str, optional
        Columns of a survey's design. `clusters` then names its primary sampling units.
    clusters : str or list of two, optional
        Rows with the same value may be dependent.
    offset : str, optional
        A column that is added to the latent score.
    covariance : {"auto", "model", "robust", "jackknife", "bootstrap"}, default="auto"
        "auto" is "model" for independent labels, random effects and the Dirichlet family.
        Otherwise it is "robust", the sandwich, or outside surveys "jackknife" if units are few.
    missing : {"raise", "drop"}, default="raise"
        What to do with rows that have gaps. `dropped` on the result lists them.
    quadrature : int, default=1
        Adaptive Gauss-Hermite points for one scalar random term. 1 is Laplace's approximation.
    family : {"multinomial", "dirichlet"}, default="multinomial"
        "dirichlet" lets rows of counts or shares scatter about the model, with a fitted precision.
    n_resamples : int, default=1000
    random_state : int or generator, default=0
        These two are for the bootstrap.
    n_threads : int, optional
    verbose : bool, default=False

    Returns
    -------
    CumulativeLinkFit

    Examples
    --------
    >>> import popm
    >>> fit = popm.clm("rating ~ temp + contact", popm.datasets.load_wine(as_frame=True).frame)
    >>> fit.coef.round(2).to_dict()
    {'temp[T.warm]': 2.5, 'contact[T.yes]': 1.53}
    """
    check_parameters(locals(), **_RULES)
    grouped = (clusters,) if isinstance(clusters, str) else tuple(clusters or ())
    roles = Roles(weights, survey_weights, strata, grouped)
    table = open_table(data)
    left, right = sides(formula)
    right, random_terms = split_random(right)
    _check_combination(bool(random_terms), roles, covariance, quadrature, family)
    reserved = [*left, *roles.columns, *filter(None, [offset])]
    reserved += [name for term in random_terms for name in term.columns]
    others = [name for name in column_names(table) if name not in reserved]
    texts = right, right_side(scale, "scale"), right_side(nominal, "nominal")
    formulas = Formulas(*([] if text == "1" else list(parse(text, others)) for text in texts))
    terms = [term for part in formulas for term in part]
    read = [*columns_in(terms), *(name for term in random_terms for name in term.columns)]
    if both := [name for name in read if name in left]:
        raise ValueError(f"the column {both[0]!r} is on both sides of the model; take it off one")

    whole = read_frame(table, [*reserved, *columns_in(terms)])
    used, dropped, notes = _usable_rows(whole, left, roles, missing)
    frame = keep_rows(whole, used, left)
    index = whole.index if len(frame) == len(whole) else whole.index[used]
    for name in dict.fromkeys(decode(factor.expr) for term in terms for factor in term.factors):
        if name in frame and is_factor(frame[name]):
            doubt_levels(name, frame[name].cat.categories)
        elif name in frame and frame[name].dtype.kind in "if":
            notes += far_values(name, frame[name].to_numpy(float), index)
    with native.fitting(n_threads):
        sampling = read_sampling(whole, used, roles)
        structured, complete = thresholds != "flexible", len(frame) == len(whole)
        response = read_response(
            frame, left, classes, counts, sampling.weights, structured, complete
        )
        observed = link, response.target, sampling.weights
        likelihood: Any = Multinomial(*observed)
        if random_terms:
            likelihood = mixed_likelihood(random_terms, frame, *observed, quadrature)
        elif family == "dirichlet":
            likelihood = dirichlet_likelihood(link, response, sampling.weights)
        spread_is_modelled = response.one_vote_a_row or family == "dirichlet"
        prefers_model = bool(random_terms) or (sampling.is_plain and spread_is_modelled)
        request = Request(covariance, n_resamples, random_state)
        sample = Sample(frame, index, response, sampling, request, prefers_model)
        basis, names = threshold_basis(thresholds, response.classes[response.fitted])
        design, model = learn_design(formulas, frame, basis, names, offset)
        extension = Extension()
        if random_terms:
            fitted, extension = fit_mixed(sample, design, model, likelihood, verbose)
        else:
            fitted = fit_model(sample, design, model, likelihood, verbose)
        if family == "dirichlet":
            extension = dirichlet_extension(fitted)
        convergence = fitted.convergence()
    _warn_of(fitted, convergence.problems)
    notes += [*aliasing_notes(fitted), *weight_notes(fitted), *convergence.problems]
    notes += fitted.errors.notes
    options = {"scale": scale, "nominal": nominal, "offset": offset}
    wording = [" ".join(formula.split()), *(f"{k} {v}" for k, v in options.items() if v)]
    wording += [f"{thresholds} thresholds"] * (thresholds != "flexible")
    return CumulativeLinkFit(
        ", ".join(wording), convergence, dropped, fitted, extension, tuple(notes), n_threads
    )


def _check_combination(
    random: bool, roles: Roles, covariance: str, quadrature: int, family: str
) -> None:
    designed = bool(roles.clusters) or roles.is_survey
    if covariance == "model" and designed:
        raise ValueError(
            "covariance='model' ignores clusters, strata and survey weights; use 'auto'"
        )
    if random and (designed or covariance not in ("auto", "model")):
        raise ValueError(
            "random effects have model-based errors only; leave out clusters, strata, "
            "survey_weights and covariance, or else the random terms"
        )
    if random and family == "dirichlet":
        raise ValueError(
            "family='dirichlet' cannot go with random effects; for extra spread between rows, add "
            "a column that numbers them and the term (1 | that column)"
        )
    if quadrature > 1 and not random:
        raise ValueError("quadrature needs a random term, such as (1 | group); leave it at 1")


def _usable_rows(
    whole: pd.DataFrame, left: list[str], roles: Roles, missing: str
) -> tuple[Array, pd.Index, list[str]]:
    """The rows to fit, the labels of those dropped for gaps, and notes on what was left out."""
    gaps, notes = find_gaps(whole), []
    if len(left) > 1 and missing == "drop" and (empty := (whole[left] == 0).all(axis=1)).any():
        gaps[" + ".join(left)] = empty.to_numpy()
    if gaps and missing == "raise":
        raise ValueError(
            f"the data has gaps: {describe_gaps(gaps, whole.index)}; fill them, or pass "
            "missing='drop'"
        )
    used = ~np.any([np.zeros(len(whole), dtype=bool), *gaps.values()], axis=0)
    dropped = whole.index[~used]
    if not used.any():
        cause = f"complete rows: {describe_gaps(gaps, whole.index)}" if gaps else "rows"
        raise ValueError(f"the data has no {cause}")
    if gaps:
        notes.append(
            f"dropped for gaps: {counted(len(dropped), 'row')}, {listing(dropped, 8)}; "
            + ", ".join(f"{rows.sum():,} in {name!r}" for name, rows in gaps.items())
        )
    weights = read_weights(whole[used] if gaps else whole, roles)
    if weights is not None and not weights.all():
        used[used] = weights > 0
        notes.append(f"left out for a weight of 0: {counted((weights == 0).sum(), 'row')}")
    return used, dropped, notes


def _warn_of(fitted: Fitted, problems: tuple[str, ...]) -> None:
    for problem in problems:
        warn(problem, ConvergenceWarning)
    if np.isnan(fitted.errors.matrix).any() and fitted.errors.notes:
        warn(fitted.errors.notes[0])


def anova(*fits: CumulativeLinkFit) -> pd.DataFrame:
    """Test nested models of the same rows, each against the next smaller.

    Parameters
    ----------
    *fits : results of `clm`
        Two or more, in any order. The largest one's errors choose the test: the likelihood ratio
        if they are model-based, and otherwise Rao and Scott's F.

    Returns
    -------
    DataFrame
        A row a model, with the columns parameters, df, log_likelihood, aic, statistic and p.

    Examples
    --------
    >>> import popm
    >>> wine = popm.datasets.load_wine(as_frame=True).frame
    >>> small, large = (popm.clm(f"rating ~ {terms}", wine) for terms in ("temp", "temp + contact"))
    >>> popm.anova(small, large)["p"].round(4).tolist()
    [nan, 0.0009]
    """
    if len(fits) < 2 or not all(isinstance(fit, CumulativeLinkFit) for fit in fits):
        raise TypeError("anova compares two or more results of clm; for one, use fit.drop1()")
    with native.fitting(fits[0]._threads):
        return sequence([fit._fitted for fit in fits], [fit.formula for fit in fits])
