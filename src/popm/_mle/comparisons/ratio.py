"""The likelihood-ratio test, with Rao and Scott's correction or one for few groups.

Fits with random effects are first brought to one approximation, so that their ratio is sound.
"""

from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np
from scipy import linalg
from scipy.special import chdtrc, fdtrc

from ..._typing import Array
from ..firth import Firth
from ..fit import Fit
from ..mixed.likelihood import Mixed
from ..mixed.terms import RandomTerm, has_small_groups, packed, triangular
from .nesting import projection
from .simulation import Simulation

# From this many degrees of freedom, the chi-square's 5% test rejects under 5.5%.
_MANY_GROUPS = 50
# A ratio below this is the solver's own error.
_NO_GAIN = 1e-7
# What rounding leaves of a covariance that other terms reproduce, relative to its size.
_ROUNDING = 1e-6

_Fit = TypeVar("_Fit", bound=Fit)


class Test(NamedTuple):
    df: int
    statistic: float
    p: float


class SimulatedTest(Test):
    """Its p comes from a parametric bootstrap."""


def compare(small: Fit, large: Fit, robust: bool) -> Test:
    """`robust` allows for the larger fit's errors, which are not from the model."""
    df = len(large.point) - len(small.point)
    if df == 0 or not (small.optimum.is_near and large.optimum.is_near):
        return Test(df, np.nan, np.nan)
    loss, is_nominal = small.optimum.loss, len(small.nuisance) == len(large.nuisance)
    if isinstance(large.likelihood, Firth):
        within = replace(large.likelihood, widest=large.model).maximise(small.model, small.point)
        loss, is_nominal = within.loss if within.converged else np.nan, False
    ratio = max(2 * (loss - large.optimum.loss), 0.0)
    if is_nominal and (simulation := Simulation.if_sparse(small, large.model)):
        return simulated_test(simulation, df, ratio, robust)
    if robust:
        return _rao_scott(small, large, df, ratio)
    p = chdtrc(df, ratio)
    if large.likelihood.bounded > small.likelihood.bounded:
        # A parameter tested on its boundary is estimated there in half of all samples (Self and
        # Liang). With several, the same mixture is an upper bound.
        p = (p + (chdtrc(df - 1, ratio) if df > 1 else ratio <= _NO_GAIN)) / 2
    return Test(df, ratio, float(_for_few_groups(small, large, df, ratio) or p))


def _for_few_groups(small: Fit, large: Fit, df: int, ratio: float) -> float | None:
    """The p of fixed effects that few groups decide, which a chi-square makes far too small.

    In a balanced linear model of n groups the ratio is n log(1 + W / n), where W is Wald's
    statistic. So it is turned into W, and read on the degrees of freedom that the summary has.
    """
    likelihood = large.likelihood
    if not (isinstance(likelihood, Mixed) and likelihood.has_few_groups(large.model)):
        return None
    if small.model.size == large.model.size or large.errors.doubts is None:
        return None
    tested = _tested(small, large, likelihood.nuisance_names)
    count, degrees = large.errors.groups(tested.T)
    if not (tested.size and degrees < _MANY_GROUPS):
        return None
    return float(fdtrc(df, degrees, count * np.expm1(np.minimum(ratio / count, 700)) / df))


def _tested(small: Fit, large: Fit, shared: tuple[str, ...]) -> Array:
    """Contrasts that are 0 in `small`, and of unit covariance by the model, a column each.

    They leave out the `shared` nuisance parameters, and what runs off or lies on a boundary.
    """
    _, bread, flat = large.uncertainty
    nuisance = np.eye(len(large.nuisance))[:, np.isin(large.likelihood.nuisance_names, shared)]
    mapping = linalg.block_diag(projection(small.model, large.model)[0], nuisance)
    size = np.sqrt(np.where(bread.diagonal() > 0, bread.diagonal(), 1.0))[:, None]
    tested = linalg.null_space((np.hstack([mapping, flat]) / size).T, 1e-9) / size
    variances, axes = np.linalg.eigh(tested.T @ np.nan_to_num(bread) @ tested)
    return tested @ axes[:, variances > 1e-12] / np.sqrt(variances[variances > 1e-12])


def simulated_test(simulation: Simulation, df: int, ratio: float, robust: bool) -> Test:
    """With `robust`, the statistic is an F, as Rao and Scott's is."""
    if not robust:
        return SimulatedTest(df, ratio, simulation.p_value(ratio))
    degrees = min(units.df for units in simulation.request.groupings)
    if degrees < 2 or not (effect := simulation.design_effect()) > 0:
        return Test(df, np.nan, np.nan)
    kish = simulation.votes @ simulation.each**2 / (simulation.votes @ simulation.each)
    return SimulatedTest(
        df, ratio / effect / kish / df, simulation.p_value(ratio / effect, degrees)
    )


def _rao_scott(small: Fit, large: Fit, df: int, ratio: float) -> Test:
    """Under the smaller model the ratio is a sum of chi-squares, weighted by design effects."""
    errors, tested = large.errors, _tested(small, large, small.likelihood.nuisance_names)
    if not tested.size or np.isnan(errors.matrix).any():
        return Test(df, np.nan, np.nan)
    # A direction that is left out has no design effect, and takes the mean.
    effects = linalg.eigvalsh(tested.T @ errors.matrix @ tested)
    statistic = ratio / effects.mean() / df
    effective = df * effects.mean() ** 2 / (effects**2).mean()
    return Test(df, statistic, float(fdtrc(effective, effective * errors.df, statistic)))


def have_nested_terms(small: Fit, large: Fit) -> bool:
    """Whether the larger fit's terms can give the rows any covariance that the smaller's can."""
    if not isinstance(small.likelihood, Mixed):
        return True
    if not isinstance(large.likelihood, Mixed):
        return False
    terms, generator = small.likelihood.terms, np.random.default_rng(0)
    factors = [generator.standard_normal((term.width, term.width)) for term in terms]
    return _embedded(terms, factors, large.likelihood.terms) is not None


def on_common_ground(fits: list[_Fit]) -> list[_Fit]:
    """Each fit lies in the next. They take the most nodes that any has, if all can have nodes.

    The noise of an iterative block cancels only between points of one likelihood. So a smaller
    fit's loss is taken from the largest fit's likelihood, at the point that stands for it.
    """
    mixed = [fit.likelihood for fit in fits if isinstance(fit.likelihood, Mixed)]
    if not mixed:
        return fits
    can_have_nodes = all(has_small_groups(likelihood.terms) for likelihood in mixed)
    nodes = max(likelihood.quadrature for likelihood in mixed) if can_have_nodes else 1
    found, largest = [], mixed[-1]
    for fit in fits:
        own, common = fit.likelihood, fit
        if isinstance(own, Mixed) and own.quadrature != nodes:
            own = replace(own, quadrature=nodes)
            common = replace(fit, likelihood=own, optimum=own.maximise(fit.model, fit.point))
        if isinstance(own, Mixed) and fit is not fits[-1] and any(each.probes for each in mixed):
            factors = _embedded(own.terms, own.factors(common.point), largest.terms)
            assert factors is not None
            point = own.with_factors(common.point, factors)
            loss = replace(largest, family=own.family).evaluate(fit.model, point)[0]
            common = replace(common, optimum=common.optimum._replace(loss=loss))
        found.append(common)
    return found


def _embedded(
    terms: tuple[RandomTerm, ...], factors: list[Array], larger: tuple[RandomTerm, ...]
) -> list[Array] | None:
    """Factors of the `larger` terms that give the rows the same covariance, if there are any.

    Two covariances are the same if their products with one random vector are.
    """
    probe = np.random.default_rng(0).standard_normal(len(terms[0].codes))
    wanted, basis = (
        np.array([product for term in each for product in term.covariance_products(probe)])
        for each in (terms, larger)
    )
    wanted = packed([factor @ factor.T for factor in factors]) @ wanted
    entries = np.linalg.lstsq(basis.T, wanted, rcond=None)[0]
    if np.linalg.norm(entries @ basis - wanted) > _ROUNDING * np.linalg.norm(wanted):
        return None
    found, least = [], -_ROUNDING * abs(entries).max()
    for term in larger:
        matrix, places = np.zeros((term.width, term.width)), np.tril_indices(term.width)
        matrix[places], entries = np.split(entries, [len(places[0])])
        variances, axes = np.linalg.eigh(matrix)
        if variances[0] < least:
            return None
        found.append(triangular(axes * np.sqrt(variances.clip(0))))
    return found
