"""The likelihood-ratio test, and Rao and Scott's correction of it."""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import fdtrc

from ..fit import Fit
from .nesting import projection
from .simulation import Simulation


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
    loss = large.likelihood.restricted_loss(large.model, small.model, small.optimum)
    ratio = max(2 * (loss - large.optimum.loss), 0.0)
    is_plain = not large.likelihood.penalty(large.model, large.point)
    is_nominal = is_plain and len(small.nuisance) == len(large.nuisance)
    if is_nominal and (simulation := Simulation.if_sparse(small, large.model)):
        return simulated_test(simulation, df, ratio, robust)
    if robust:
        return _rao_scott(small, large, df, ratio)
    return Test(df, ratio, large.likelihood.p_value(ratio, df, small.likelihood))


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
    errors, bread, flat = large.uncertainty
    mapping = projection(small.model, large.model)[0]
    places = [large.likelihood.nuisance_names.index(n) for n in small.likelihood.nuisance_names]
    mapping = linalg.block_diag(mapping, np.eye(len(large.nuisance))[:, places])
    size = np.sqrt(np.where(bread.diagonal() > 0, bread.diagonal(), 1.0))[:, None]
    tested = linalg.null_space((np.hstack([mapping, flat]) / size).T, 1e-9) / size
    if not tested.size or np.isnan(errors.matrix).any():
        return Test(df, np.nan, np.nan)
    # A direction that runs off or lies on a boundary has no design effect, and takes the mean.
    variances, axes = linalg.eigh(tested.T @ bread @ tested)
    varies = variances > 1e-12
    if not varies.any():
        return Test(df, np.nan, np.nan)
    tested = tested @ axes[:, varies] / np.sqrt(variances[varies])
    effects = linalg.eigvalsh(tested.T @ errors.matrix @ tested)
    statistic = ratio / effects.mean() / df
    effective = df * effects.mean() ** 2 / (effects**2).mean()
    return Test(df, statistic, float(fdtrc(effective, effective * errors.df, statistic)))
