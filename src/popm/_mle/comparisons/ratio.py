"""The likelihood-ratio test, with Rao and Scott's correction or one for few groups."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import chdtrc, fdtrc

from ..._typing import Array
from ..firth import Firth
from ..fit import Fit
from ..mixed.likelihood import Mixed
from .nesting import projection
from .simulation import Simulation

# From this many degrees of freedom, the chi-square's 5% test rejects under 5.5%.
_MANY_GROUPS = 50
# A ratio below this is the solver's own error.
_NO_GAIN = 1e-7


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
