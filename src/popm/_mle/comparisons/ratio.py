"""The likelihood-ratio test, and Rao and Scott's correction of it."""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import fdtrc

from ..fit import Fit
from ..linear import LinearPass
from .nesting import projection
from .simulation import Start, affordable_draws, is_sparse, simulated_p_value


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
    if robust:
        return _rao_scott(small, large, df, ratio)
    if (p := _simulated(small, large, ratio)) is not None:
        return SimulatedTest(df, ratio, p)
    return Test(df, ratio, large.likelihood.p_value(ratio, df, small.likelihood))


def _simulated(small: Fit, large: Fit, ratio: float) -> float | None:
    """The p-value for further nominal effects, if cells are sparse.

    Random effects are left out of the simulation, since they hardly change what sparseness does.
    """
    plain, models = small.likelihood.plain(), (small.model, large.model)
    votes = plain.totals * (1.0 if plain.weights is None else plain.weights)
    if not (
        large.model.nominal.shape[1] > small.model.nominal.shape[1]
        and len(small.nuisance) == len(large.nuisance)
        and not large.likelihood.penalty(large.model, large.point)
        and large.likelihood.family.has_linear_pass(large.model.scale.shape[1] > 0)
        and all(model.has_free_thresholds and len(model.basis) > 1 for model in models)
        and affordable_draws(large.model.rows, large.model.size, large.request)
        and np.allclose(votes, np.rint(votes))
    ):
        return None
    point = plain.fit(small.model).point if small.nuisance.size else small.point
    shares = plain.family.shares(small.model.predictors(point).cuts(), np.zeros(0))
    if not is_sparse(large.model.nominal, shares * votes[:, None]):
        return None
    points = point, projection(*models)[0] @ point
    narrow, wide = (
        Start(LinearPass.of(model, plain.family, plain.target, None), at @ model.to_steps)
        for model, at in zip(models, points, strict=True)
    )
    return simulated_p_value(narrow, wide, shares, votes, ratio, large.request)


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
