"""The likelihood-ratio test, and Rao and Scott's correction of it."""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import fdtrc

from ..fit import Fit
from .nesting import projection


class Test(NamedTuple):
    df: int
    statistic: float
    p: float


def compare(small: Fit, large: Fit, robust: bool) -> Test:
    """`robust` allows for the larger fit's errors, which are not from the model."""
    df = len(large.point) - len(small.point)
    ratio = max(2 * (small.optimum.loss - large.optimum.loss), 0.0)
    if df == 0 or not (small.optimum.converged and large.optimum.converged):
        return Test(df, np.nan, np.nan)
    if robust:
        return _rao_scott(small, large, df, ratio)
    return Test(df, ratio, large.likelihood.p_value(ratio, df, small.likelihood))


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
