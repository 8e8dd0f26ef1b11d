"""`clm`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._backend import native
from .._data import check_parameters, warn
from .._data.messages import listing
from .._data.parameters import FLAG, NONE, Rule, integer, one_of
from .._families.dirichlet import Dirichlet
from .._families.latent_noise import LatentNoise
from .._families.structures import STRUCTURES
from .._mle.continuous.likelihood import Continuous
from .._mle.covariance import KINDS
from .._mle.cuts import CutModel
from .._mle.firth import Firth
from .._mle.likelihood import Likelihood
from .._mle.mixed.refinement import Refinement
from .._mle.noise.likelihood import NoisyLikelihood, ScatterLikelihood
from .._typing import Table
from .call import read_call
from .fitted import Fitted
from .language.design import SPACINGS, FormulaDesign, learn_design, threshold_basis
from .mixed.effects import RandomEffects
from .mixed.identification import check_identified
from .mixed.terms import mixed_likelihood
from .results.result import CumulativeLinkFit
from .results.scatter import sources_of
from .sample.sampling import Sample

_COLUMN = NONE | Rule("the name of a column", lambda value: isinstance(value, str))
_CLUSTERS = _COLUMN | Rule(
    "a list of one or two names",
    lambda v: (
        isinstance(v, list | tuple) and all(map(_COLUMN.holds, v)) and 0 < len(set(v)) == len(v) < 3
    ),
)
_RULES = {
    "thresholds": one_of(*SPACINGS),
    "structure": one_of(*STRUCTURES),
    "penalty": NONE | one_of("firth"),
    "counts": NONE | FLAG,
    "weights": _COLUMN,
    "survey_weights": _COLUMN,
    "strata": _COLUMN,
    "offset": _COLUMN,
    "clusters": _CLUSTERS,
    "covariance": one_of(*KINDS),
    "missing": one_of("raise", "drop"),
    "quadrature": one_of("auto") | integer(1),
    "family": one_of("multinomial", "dirichlet"),
    "latent_noise": FLAG,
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
    structure: str = "cumulative",
    penalty: str | None = None,
    counts: bool | None = None,
    weights: str | None = None,
    survey_weights: str | None = None,
    strata: str | None = None,
    clusters: str | Sequence[str] | None = None,
    subset: Table = None,
    offset: str | None = None,
    covariance: str = "auto",
    missing: str = "raise",
    quadrature: int | str = "auto",
    family: str = "multinomial",
    latent_noise: bool = False,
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
        ``"low + mid + high ~ x"``. A measurement gets a threshold between each two of its values.
        On the right formulaic's language, and random effects such as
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
    structure : {"cumulative", "sequential", "adjacent"}, default="cumulative"
        What F(...) is: the share up to class k; the share that stops in k, of those that reach it;
        or, under the logit alone, the share in k of those in k and the next class.
    penalty : {"firth"}, optional
        Firth's penalty keeps estimates finite under separation.
    counts : bool, optional
        Whether every vote in the class columns counts, or each row once. By default whole
        numbers are counts, unless every row sums to about 100.
    weights : str, optional
        A column that says how many times each row was seen.
    survey_weights, strata : str, optional
        Columns of a survey's design. `clusters` then names its primary sampling units.
    clusters : str or list of two, optional
        Rows with the same value may be dependent.
    subset : str or array of bool, optional
        The rows to fit: a column of flags, or a condition such as ``"age >= 18"``. The other rows
        stay in a survey's design, so this states a domain.
    offset : str, optional
        A column that is added to the latent score.
    covariance : {"auto", "model", "robust", "jackknife", "bootstrap"}, default="auto"
        "auto" is "model" for independent labels, and wherever the scatter is fitted.
        Otherwise it is "robust", the sandwich, or outside surveys "jackknife" if units are few.
    missing : {"raise", "drop"}, default="raise"
        What to do with rows that have gaps. `dropped` on the result lists them.
    quadrature : int or "auto", default="auto"
        Adaptive Gauss-Hermite points for each effect, if one grouping factor has one or two. "auto"
        takes as many as accuracy needs. 1 is Laplace's approximation, which all other terms get.
    family : {"multinomial", "dirichlet"}, default="multinomial"
        "dirichlet" lets rows of counts or shares scatter about the model, with a fitted precision.
    latent_noise : bool, default=False
        Also let normal noise move each row's latent score, with a fitted deviation. With the
        Dirichlet family this is the paper's equation 13.
    n_resamples : int, default=1000
    random_state : int or generator, default=0
        These two are for the bootstrap.
    n_threads : int, optional
    verbose : bool, default=False

    Examples
    --------
    >>> import popm
    >>> fit = popm.clm("rating ~ temp + contact", popm.datasets.load_wine(as_frame=True).frame)
    >>> fit.coef.round(2).to_dict()
    {'temp[T.warm]': 2.5, 'contact[T.yes]': 1.53}
    """
    options = {name: value for name, value in locals().items() if name not in ("formula", "data")}
    check_parameters(options, **_RULES)
    sample, notes = read_call(formula, data, options)
    with native.fitting(n_threads):
        fitted, effects = _fit(sample, verbose)
        sources = sources_of(fitted) if sample.has_scatter else None
        convergence = fitted.convergence()
        for part, names in fitted.design.aliased.items():
            notes += [
                f"the {part} columns {listing(names)} are constant or aliased, and were dropped"
            ]
        notes += [*convergence.problems, *fitted.errors.notes]
        for problem in convergence.problems:
            warn(problem, ConvergenceWarning)
        if np.isnan(fitted.errors.matrix).any() and fitted.errors.notes:
            warn(fitted.errors.notes[0])
        return CumulativeLinkFit(fitted, effects, sources, convergence, notes)


def _fit(sample: Sample, verbose: bool) -> tuple[Fitted, RandomEffects | None]:
    (design, model, likelihood), request = set_up(sample), sample.request
    if not sample.random:
        optimum = likelihood.fit(model, verbose)
        return Fitted(model, likelihood, optimum, request, sample, design), None
    check_identified(likelihood, model)
    refined = Refinement(likelihood, model, sample.options["quadrature"] == "auto", verbose)
    fitted = Fitted(model, refined.likelihood, refined.optimum, request, sample, design)
    effects = RandomEffects.of(fitted, refined.remarks())
    _ = fitted.uncertainty  # while the search still has its factor
    refined.likelihood.release()
    return fitted, effects


def set_up(sample: Sample, coordinates: Any = None) -> tuple[FormulaDesign, CutModel, Any]:
    """The terms, their model and the likelihood. `coordinates` are those of a stored fit."""
    options, response, classes = sample.options, sample.response, sample.response.present
    family: Any = STRUCTURES[options["structure"]](options["link"])
    kind: Any = Firth if options["penalty"] else Likelihood
    target = response.target
    if options["family"] == "dirichlet":
        kind, target = ScatterLikelihood, response.for_dirichlet()
        family = Dirichlet.of(family.link, target, response.kind == "counts")
    if options["latent_noise"]:
        kind, family = NoisyLikelihood, LatentNoise(family.link, family)
    likelihood = kind(family, target, sample.weights)
    if response.profiled:
        likelihood = Continuous.of(likelihood)
        classes = classes[likelihood.middle :][:2]
    if sample.random:
        likelihood = mixed_likelihood(
            sample.random, sample.frame, likelihood, options["quadrature"]
        )
    basis, names = threshold_basis(options["thresholds"], classes)
    terms = sample.formulas, sample.columns, basis, names, options["offset"]
    return *learn_design(*terms, coordinates), likelihood
