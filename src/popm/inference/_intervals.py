"""Where a new row's own shares may fall, around any estimator's prediction."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from .._backend.memory import require_memory
from .._data import check_parameters, check_same_order
from .._data.frames import frame_like, require_in_memory
from .._data.parameters import FRACTION, integer, one_of, random_generator
from .._data.rows import Block
from .._data.tables import as_floats
from .._data.target import check_lengths
from .._families.precision import draw_dirichlet, effective_votes, estimate_precision
from .._mle.noise.scatter import Scatter, estimate_scatter
from .._predictors.heads import cumulate
from .._typing import Array, Table
from ._mixtures import MOST_PRECISION, MOST_VOTES, Prior
from ._wrapped import Wrapped, class_values, unwrap

_MANY = 1e9  # votes that stand for infinitely many
# An interval for an unknown number of votes holds at these quantiles of the numbers seen.
_LADDER = 0.02, 0.25, 0.5, 0.75, 0.98
# Calibration rows are grouped by their votes. A group of 100 keeps 90% coverage to about 3 points.
_GROUP_ROWS, _MOST_GROUPS = 100, 12


def _read_votes(votes: Table, X: Table, rows: int) -> Array:
    """One number of votes a row, from a column or from one number for all. It may be infinite."""
    require_in_memory(votes=votes)
    check_same_order(X=X, votes=votes)
    values = as_floats(votes, "votes", "pass one number a row")[0].astype(np.float64)
    if values.ndim > 1:
        raise ValueError(f"votes must be one number a row, but has shape {values.shape}")
    values = np.full(rows, values) if values.ndim == 0 else values
    check_lengths(rows, len(values), "votes")
    bad = ~(values >= 1) | (values != np.floor(values))
    if bad.any():
        raise ValueError(
            f"votes has {values[bad.argmax()]:g} in row {bad.argmax()}; pass whole numbers from 1, "
            "or np.inf for shares with no noise of voting"
        )
    return np.where(values > MOST_VOTES, np.inf, values)


def _calibration(
    model: Wrapped, X: Table, Y: Table, sample_weight: Table, votes: Table
) -> tuple[Block, Array | None]:
    """The rows of Y, with predictions that never saw them as X; and their votes, if known."""
    rows = model.observed(model.shares(X), X, Y, sample_weight)
    check_same_order(Y=Y, votes=votes)
    totals = rows.extras.get("totals")
    target = rows.target if totals is None else (rows.target * totals[:, None]).round()
    rows = replace(rows, X=model.left_out(rows.X, X, target, rows.weights))
    return rows, totals if votes is None else _read_votes(votes, X, len(rows))


class DirichletIntervals:
    """Intervals and draws for a row's shares, which scatter as in the paper's equation 13.

    Normal noise moves a row's cumulative logits, and its shares are Dirichlet around the result.
    Both sources are estimated from the predictions' errors, so they take in the model's own. Pass
    `votes` to `interval` and `sample`, since few votes scatter far more than many.

    Parameters
    ----------
    model : fitted estimator, or result of `clm`
        Any of popm's, alone or at the end of a pipeline or a search.
    X, Y, sample_weight
        Rows to estimate the scatter from. If a flexible model was fitted on them, it is fitted
        five more times, to predict each from the others.
    votes : array of shape (n,), optional
        How many votes are behind each row of `Y`. Counts give them by themselves.

    Attributes
    ----------
    latent_sd, precision : float
        The estimates of sigma and s, net of the noise of voting where the votes are known.

    Examples
    --------
    >>> from popm import ProportionalOdds
    >>> from popm.inference import DirichletIntervals
    >>> X, Y = [[0.0], [1.0], [2.0]], [[8, 2, 0], [3, 4, 3], [1, 1, 8]]
    >>> spread = DirichletIntervals(ProportionalOdds().fit(X, Y), X, Y)
    >>> spread.sample([[1.0]], size=100, random_state=0).shape
    (100, 1, 3)
    >>> lower, upper = spread.interval([[1.0]], votes=5)
    >>> upper
    array([[0.8, 0.8, 0.8]])
    """

    latent_sd = 0.0
    _errors: tuple[float, ...] = ()  # the rest of a `Scatter`
    _votes: Array | None = None  # of the rows of Y, where they are known
    _pooled: float | None = None  # in a pickle of 0.2.0, s with the noise of those votes

    def __init__(
        self, model: Any, X: Table, Y: Table, sample_weight: Table = None, *, votes: Table = None
    ) -> None:
        self._model = unwrap(model)
        rows, totals = _calibration(self._model, X, Y, sample_weight, votes)
        used = rows.full_weights() > 0
        predicted, observed, weights = rows.X[used], rows.target[used], rows.full_weights()[used]
        if (observed.max(axis=1) == 1).all():
            raise ValueError(
                "Y has one label a row, so there is no spread of shares to estimate; the "
                "predicted shares are already the chances of each label"
            )
        if totals is None and not estimate_precision(observed, predicted, weights):
            raise ValueError(
                "Y is further from the predictions than any Dirichlet distribution allows; check "
                "that its rows match those of X, improve the model, or use ConformalBands"
            )
        self._votes = None if totals is None else totals[used]
        target = observed if totals is None else observed * totals[used, None].clip(max=_MANY)
        scatter = estimate_scatter(predicted, target, totals is not None, weights)
        self.latent_sd, self.precision, self._errors = *scatter[:2], scatter[2:]
        # A Dirichlet share is never 0, but a recorded one is when it is under half a step.
        seen = observed[:, observed.any(axis=0)]
        self._rounded = 0.0 if seen.all() else float(seen[seen > 0].min() / 2)

    def interval(
        self, X: Table, level: float = 0.9, kind: str = "shares", *, votes: Table = None
    ) -> tuple[Table, Table]:
        """Lower and upper ends, each (n, K), of ``"shares"``, ``"cumulative"`` or ``"exceedance"``.

        Each class is covered with probability `level` on its own. Frames in give frames out.

        `votes` is each row's number of votes, or one number for all. The ends are then whole votes
        over that number, so few votes are covered more often than `level`. `np.inf` asks about the
        true shares. Without `votes`, the interval is wide enough for any number that is usual in
        `Y`. If those are unknown too and `Y` had zeros, an end that lies within half its smallest
        other share of 0 or 1 is moved there, so that zeros can be covered.
        """
        rules = {"level": FRACTION, "kind": one_of("shares", "cumulative", "exceedance")}
        check_parameters({"level": level, "kind": kind}, **rules)
        prior, tails = self._prior(X, votes), ((1 - level) / 2, (1 + level) / 2)
        choices = [] if votes is None else [votes]
        if votes is None and self._votes is not None:
            choices = list(np.unique(np.quantile(self._votes, _LADDER, method="nearest")))
        totals = [_read_votes(each, X, len(prior.means)) for each in choices]
        unit = class_values(kind, None, self._model.classes.tolist())[0]
        lower, upper = np.full((2, *prior.means.shape), np.nan)
        for rows, posterior in prior.posteriors(np.zeros_like(prior.means)):
            betas = posterior.betas(unit)
            for end, tail, widest in zip((lower, upper), tails, (np.min, np.max), strict=True):
                found = [betas.vote_quantile(each[rows], tail) for each in totals]
                end[rows] = widest(found, axis=0) if totals else betas.quantile(tail)
        if not totals:
            lower[lower < self._rounded], upper[upper > 1 - self._rounded] = 0, 1
        return frame_like(X, lower, self._model.classes), frame_like(X, upper, self._model.classes)

    def sample(
        self, X: Table, size: int = 1, random_state: Any = None, *, votes: Table = None
    ) -> Array:
        """`size` draws of each row's shares, as an array of shape (size, n, K).

        With `votes`, as for `interval`, each draw is the shares of that many votes. Without, the
        number is drawn from those of `Y`, if they are known.
        """
        check_parameters({"size": size, "random_state": random_state}, size=integer(1))
        prior, rng = self._prior(X, votes), random_generator(random_state)
        shape = size, *prior.means.shape
        require_memory(64.0 * math.prod(shape), f"{size:,} draws of each row", "lower size")
        rows = np.tile(np.arange(shape[1]), size)
        noise = rng.normal(size=(len(rows), 1))
        draws = draw_dirichlet(prior.shares(rows, noise), min(prior.precision, MOST_PRECISION), rng)
        if votes is not None:
            totals = _read_votes(votes, X, shape[1])[rows]
        else:
            totals = rng.choice([np.inf] if self._votes is None else self._votes, len(rows))
        cast = np.isfinite(totals)
        draws[cast] = rng.multinomial(totals[cast].astype(int), draws[cast]) / totals[cast, None]
        return draws.reshape(shape)

    def _prior(self, X: Table, votes: Table) -> Prior:
        sd, precision = Scatter(self.latent_sd, self.precision, *self._errors).widened()
        if votes is None and self._pooled:
            precision = self._pooled
        return Prior.around(self._model.shares(X), sd, precision)


class ConformalBands:
    """Split-conformal bands that hold a new row's whole cumulative curve.

    They assume only that new rows and the calibration rows are drawn alike. The coverage is an
    average over rows, not a promise for each. Bands have one width on the arcsine scale, so they
    narrow towards 0 and 1 as the spread of a proportion does. Pass `votes` to `interval` to have
    the width follow each row's number of votes.

    Parameters
    ----------
    model : fitted estimator
        Any of popm's, alone or at the end of a pipeline or a search.
    X, Y
        Calibration rows. Hold them out: if a flexible model was fitted on them, it is fitted five
        more times, and the coverage is only approximate.
    votes : array of shape (n,), optional
        How many votes are behind each row of `Y`. Counts give them by themselves.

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

    # The calibration rows' votes, sorted, and their misses in standard deviations, if known.
    _votes: Array | None = None
    _scaled_misses: Array
    _precision: float

    def __init__(self, model: Any, X: Table, Y: Table, *, votes: Table = None) -> None:
        self._model = unwrap(model)
        rows, totals = _calibration(self._model, X, Y, None, votes)
        misses = abs(_angles(rows.target) - _angles(rows.X)).max(axis=1)
        self._misses = np.sort(misses)
        if totals is not None:
            net = estimate_precision(rows.target, rows.X, None, totals.clip(max=MOST_PRECISION))
            self._precision = min(net, MOST_PRECISION)
            order = np.argsort(totals)
            self._votes = totals[order]
            self._scaled_misses = (misses / self._scatter(totals))[order]

    def _scatter(self, votes: Array) -> Array:
        return effective_votes(votes, self._precision) ** -0.5

    def _widths(self, votes: Array, level: float) -> Array:
        """Each row's width, from the calibration rows that have about as many votes."""
        if self._votes is None:
            raise ValueError(
                "votes needs the calibration rows' own votes; build ConformalBands from counts, or "
                "with votes="
            )
        size = max(_GROUP_ROWS, math.ceil(level / (1 - level)), len(self._votes) // _MOST_GROUPS)
        starts = _group_starts(self._votes, size)
        groups = np.split(self._scaled_misses, starts)
        limits = np.array([_limit(np.sort(group), level) for group in groups])
        return limits[np.searchsorted(self._votes[starts], votes, "right")] * self._scatter(votes)

    def interval(self, X: Table, level: float = 0.9, *, votes: Table = None) -> tuple[Table, Table]:
        """Lower and upper cumulative curves, each (n, K). Frames in give frames out.

        `votes` is each row's number of votes, or one number for all. The coverage then holds among
        rows with about that many, as long as the calibration rows include such.
        """
        check_parameters({"level": level}, level=FRACTION)
        centre = _angles(self._model.shares(X))
        width: Any = _limit(self._misses, level)
        if votes is not None:
            width = self._widths(_read_votes(votes, X, len(centre)), level)[:, None]
        # The margin keeps a row that ties with the quantile inside, whatever the rounding.
        width += 1e-7
        lower, upper = np.sin(np.clip([centre - width, centre + width], 0, np.pi / 2)) ** 2
        lower[:, -1] = 1
        return frame_like(X, lower, self._model.classes), frame_like(X, upper, self._model.classes)


def _limit(misses: Array, level: float) -> float:
    """The one of these sorted misses that a new miss stays within at this level."""
    rank = max(math.ceil((len(misses) + 1) * level - 1e-9), 1)
    if rank > len(misses):
        raise ValueError(
            f"level={level} needs at least {math.ceil(level / (1 - level) - 1e-9)} calibration "
            f"rows, but there are {len(misses)}; hold out more rows, or lower level"
        )
    return float(misses[rank - 1])


def _group_starts(votes: Array, size: int) -> list[int]:
    """Where to cut sorted votes into groups of at least `size` rows, with equal votes together."""
    starts = [0]
    while starts[-1] + 2 * size <= len(votes):
        start = int(np.searchsorted(votes, votes[starts[-1] + size - 1], "right"))
        if start + size > len(votes):
            break
        starts.append(start)
    return starts[1:]


def _angles(shares: Array) -> Array:
    return np.arcsin(np.sqrt(cumulate(shares)))
