"""Where a new row's own shares may fall, around any estimator's prediction."""

import math
from typing import Any

import numpy as np
from scipy.special import betaincinv

from .._backend.memory import require_memory
from .._data import check_parameters
from .._data.frames import frame_like
from .._data.parameters import FRACTION, integer, one_of, random_generator
from .._predictors.heads import cumulate
from .._typing import Array, Table
from ..datasets._simulators import draw_dirichlet
from ._wrapped import unwrap


class DirichletIntervals:
    """Intervals and draws for a row's shares, taken as Dirichlet(s * predicted shares).

    The precision s is estimated by moments, from the squared error of the predictions, so shares
    of exactly 0 do no harm. It takes in all that makes a row differ from its prediction: the
    model's own error, and the noise of a small number of votes.

    Parameters
    ----------
    model : fitted estimator
        Any of popm's, alone or at the end of a pipeline or a search.
    X, Y, sample_weight
        Rows to estimate s from. Hold them out from a flexible model, whose training errors are
        too small.

    Attributes
    ----------
    precision : float
        The estimate of s. The variance of a share with mean p is ``p * (1 - p) / (s + 1)``.

    Examples
    --------
    >>> from popm import ProportionalOdds
    >>> from popm.inference import DirichletIntervals
    >>> X, Y = [[0.0], [1.0], [2.0]], [[8, 2, 0], [3, 4, 3], [1, 1, 8]]
    >>> spread = DirichletIntervals(ProportionalOdds().fit(X, Y), X, Y)
    >>> spread.sample([[1.0]], size=100, random_state=0).shape
    (100, 1, 3)
    """

    def __init__(self, model: Any, X: Table, Y: Table, sample_weight: Table = None) -> None:
        self._model = unwrap(model)
        rows = self._model.observed(self._model.shares(X), X, Y, sample_weight)
        predicted, observed, weights = rows.X, rows.target, rows.full_weights()
        if (observed[weights > 0].max(axis=1) == 1).all():
            raise ValueError(
                "Y has one label a row, so there is no spread of shares to estimate; the "
                "predicted shares are already the chances of each label"
            )
        error = weights @ ((observed - predicted) ** 2).sum(axis=1)
        most = weights @ (predicted * (1 - predicted)).sum(axis=1)
        if error >= most:
            raise ValueError(
                "Y is further from the predictions than any Dirichlet distribution allows; check "
                "that its rows match those of X, improve the model, or use ConformalBands"
            )
        self.precision = float(most / max(error, 1e-12 * most) - 1)
        # A Dirichlet share is never 0, but a recorded one is when it is under half a step.
        seen = observed[weights > 0][:, weights @ observed > 0]
        self._rounded = 0.0 if seen.all() else float(seen[seen > 0].min() / 2)

    def interval(self, X: Table, level: float = 0.9, kind: str = "shares") -> tuple[Table, Table]:
        """Lower and upper ends, each (n, K), for the ``"shares"`` or the ``"cumulative"`` shares.

        Each class is covered with probability `level` on its own. If `Y` had zeros, an end that
        lies within half its smallest other share of 0 or 1 is moved there, so that zeros can be
        covered. Frames in give frames out.
        """
        rules = {"level": FRACTION, "kind": one_of("shares", "cumulative")}
        check_parameters({"level": level, "kind": kind}, **rules)
        mean = self._model.shares(X)
        mean = cumulate(mean) if kind == "cumulative" else mean
        inside = (mean > 1e-200) & (mean < 1)
        shapes = self.precision * mean[inside], self.precision * (1 - mean[inside])
        lower, upper = mean.copy(), mean.copy()
        lower[inside] = betaincinv(*shapes, (1 - level) / 2)
        upper[inside] = betaincinv(*shapes, (1 + level) / 2)
        lower[lower < self._rounded], upper[upper > 1 - self._rounded] = 0, 1
        return frame_like(X, lower, self._model.classes), frame_like(X, upper, self._model.classes)

    def sample(self, X: Table, size: int = 1, random_state: Any = None) -> Array:
        """`size` draws of each row's shares, as an array of shape (size, n, K)."""
        check_parameters({"size": size, "random_state": random_state}, size=integer(1))
        mean = self._model.shares(X)
        require_memory(48.0 * size * mean.size, f"{size:,} draws of each row", "lower size")
        draws = draw_dirichlet(
            np.tile(mean, (size, 1)), self.precision, random_generator(random_state)
        )
        return draws.reshape(size, *mean.shape)


class ConformalBands:
    """Split-conformal bands that hold a new row's whole cumulative curve.

    They assume only that new rows and the calibration rows are drawn alike. The coverage is an
    average over rows, not a promise for each. Bands have one width on the arcsine scale, so they
    narrow towards 0 and 1 as the spread of a proportion does.

    Parameters
    ----------
    model : fitted estimator
        Any of popm's, alone or at the end of a pipeline or a search.
    X, Y
        Calibration rows, which the model must not have been fitted or tuned on.

    Examples
    --------
    >>> import numpy as np
    >>> from popm import ProportionalOdds
    >>> from popm.inference import ConformalBands
    >>> rng = np.random.default_rng(0)
    >>> X, Y = rng.normal(size=(200, 1)), rng.dirichlet([4, 4, 4], 200)
    >>> bands = ConformalBands(ProportionalOdds().fit(X[:100], Y[:100]), X[100:], Y[100:])
    >>> lower, upper = bands.interval([[0.0]], level=0.9)
    >>> bool(lower[0, 0] < 1 / 3 < upper[0, 0])
    True
    """

    def __init__(self, model: Any, X: Table, Y: Table) -> None:
        self._model = unwrap(model)
        rows = self._model.observed(self._model.shares(X), X, Y)
        self._misses = np.sort(abs(_angles(rows.target) - _angles(rows.X)).max(axis=1))

    def interval(self, X: Table, level: float = 0.9) -> tuple[Table, Table]:
        """Lower and upper cumulative curves, each (n, K). Frames in give frames out."""
        check_parameters({"level": level}, level=FRACTION)
        count = len(self._misses)
        rank = max(math.ceil((count + 1) * level - 1e-9), 1)
        if rank > count:
            raise ValueError(
                f"level={level} needs at least {math.ceil(level / (1 - level) - 1e-9)} calibration "
                f"rows, but there are {count}; hold out more rows, or lower level"
            )
        # The margin keeps a row that ties with the quantile inside, whatever the rounding.
        width, centre = self._misses[rank - 1] + 1e-7, _angles(self._model.shares(X))
        lower, upper = np.sin(np.clip([centre - width, centre + width], 0, np.pi / 2)) ** 2
        lower[:, -1] = 1
        return frame_like(X, lower, self._model.classes), frame_like(X, upper, self._model.classes)


def _angles(shares: Array) -> Array:
    return np.arcsin(np.sqrt(cumulate(shares)))
