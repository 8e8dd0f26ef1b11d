"""Where a new row's own shares may fall, around any estimator's prediction."""

import math
from typing import Any

import numpy as np

from .._backend.memory import require_memory
from .._data import check_parameters, check_same_order
from .._data.frames import frame_like
from .._data.parameters import FRACTION, integer, one_of, random_generator
from .._data.rows import Block
from .._families.draws import draw_dirichlet
from .._families.precision import effective_votes, estimate_precision
from .._mle.noise.scatter import MOST_ROWS, Scatter, estimate_scatter, evenly
from .._predictors.heads import cumulate
from .._typing import Array, Table
from ._mixtures import MOST_PRECISION, Posterior, Prior
from ._named import class_values
from ._votes import draw_votes, read_votes
from ._wrapped import unwrap

_MANY = 1e9  # votes that stand for infinitely many
# Calibration rows are grouped by their votes. A group of 100 keeps 90% coverage to about 3 points.
_GROUP_ROWS, _MOST_GROUPS = 100, 12


def _totals(rows: Block, Y: Table, votes: Table) -> Array | None:
    check_same_order(Y=Y, votes=votes)
    return rows.extras.get("totals") if votes is None else read_votes(votes, len(rows))


class DirichletIntervals:
    """Intervals and draws for a row's shares, which scatter as in the paper's equation 13.

    Normal noise moves a row's cumulative logits, and its shares are Dirichlet around the result.
    Both sources are estimated from the predictions' errors, so they take in the model's own. Pass
    `votes` to `interval` and `sample` to add the noise of that many votes; without it, a new row
    is taken to be as noisy as those of `Y` are on average.

    Parameters
    ----------
    model : fitted estimator, or result of `clm`
        Any of popm's, alone or at the end of a pipeline or a search.
    X, Y, sample_weight
        Rows to estimate the scatter from. Hold them out from a flexible model, whose
        training errors are too small.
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
    # The standard errors of a `Scatter`.
    _errors = 0.0, 0.0
    # Sigma and s for rows like those of Y, their noise of voting included, where votes are known.
    _pooled_sd = 0.0
    _pooled: float | None = None

    def __init__(
        self, model: Any, X: Table, Y: Table, sample_weight: Table = None, *, votes: Table = None
    ) -> None:
        self._model = unwrap(model)
        rows = self._model.observed(self._model.shares(X), X, Y, sample_weight)
        predicted, observed, weights = rows.X, rows.target, rows.full_weights()
        if (observed[weights > 0].max(axis=1) == 1).all():
            raise ValueError(
                "Y has one label a row, so there is no spread of shares to estimate; the "
                "predicted shares are already the chances of each label"
            )
        totals, used = _totals(rows, Y, votes), np.flatnonzero(weights > 0)
        if not (estimate_precision(observed, predicted, weights) or totals is not None):
            raise ValueError(
                "Y is further from the predictions than any Dirichlet distribution allows; check "
                "that its rows match those of X, improve the model, or use ConformalBands"
            )
        used = used[evenly(len(used), MOST_ROWS)]
        scatter = estimate_scatter(predicted[used], observed[used], False, weights[used])
        if totals is not None:
            self._pooled_sd, self._pooled = scatter.widened()
            counts = observed[used] * totals[used, None].clip(max=_MANY)
            scatter = estimate_scatter(predicted[used], counts, True, weights[used])
        self.latent_sd, self.precision, self._errors = *scatter[:2], scatter[2:]
        # A Dirichlet share is never 0, but a recorded one is when it is under half a step.
        seen = observed[weights > 0][:, weights @ observed > 0]
        self._rounded = 0.0 if seen.all() else float(seen[seen > 0].min() / 2)

    def interval(
        self, X: Table, level: float = 0.9, kind: str = "shares", *, votes: Table = None
    ) -> tuple[Table, Table]:
        """Lower and upper ends, each (n, K), of ``"shares"``, ``"cumulative"`` or ``"exceedance"``.

        Each class is covered with probability `level` on its own. Frames in give frames out.

        `votes` is each row's number of votes, or one number for all. The ends are then whole votes
        over that number, so few votes are covered more often than `level`. `np.inf` asks about the
        true shares. Without `votes`, if `Y` had zeros, an end that lies within half its smallest
        other share of 0 or 1 is moved there, so that zeros can be covered.
        """
        rules = {"level": FRACTION, "kind": one_of("shares", "cumulative", "exceedance")}
        check_parameters({"level": level, "kind": kind}, **rules)
        check_same_order(X=X, votes=votes)
        prior, tails = self._prior(X, votes), ((1 - level) / 2, (1 + level) / 2)
        totals = None if votes is None else read_votes(votes, len(prior.means))
        unit = class_values(kind, None, self._model.classes.tolist())[0]
        lower, upper = ends = np.full((2, *prior.means.shape), np.nan)
        for rows, part in prior.blocks():
            betas = Posterior(part, np.zeros_like(part.means)).betas(unit)
            ends[:, rows] = [
                betas.quantile(tail) if totals is None else betas.vote_quantile(totals[rows], tail)
                for tail in tails
            ]
        if totals is None:
            lower[lower < self._rounded], upper[upper > 1 - self._rounded] = 0, 1
        return frame_like(X, lower, self._model.classes), frame_like(X, upper, self._model.classes)

    def sample(
        self, X: Table, size: int = 1, random_state: Any = None, *, votes: Table = None
    ) -> Array:
        """`size` draws of each row's shares, as an array of shape (size, n, K).

        With `votes`, as for `interval`, each draw is the shares of that many votes.
        """
        check_parameters({"size": size, "random_state": random_state}, size=integer(1))
        check_same_order(X=X, votes=votes)
        prior, rng = self._prior(X, votes), random_generator(random_state)
        shape = size, *prior.means.shape
        require_memory(64.0 * math.prod(shape), f"{size:,} draws of each row", "lower size")
        rows = np.tile(np.arange(shape[1]), size)
        noise = np.zeros((1, 1)) if prior.cuts is None else rng.normal(size=(len(rows), 1))
        draws = draw_dirichlet(prior.shares(rows, noise), min(prior.precision, MOST_PRECISION), rng)
        if votes is not None:
            draws = draw_votes(draws, read_votes(votes, shape[1])[rows], rng)
        return draws.reshape(shape)

    def _prior(self, X: Table, votes: Table) -> Prior:
        sd, precision = Scatter(self.latent_sd, self.precision, *self._errors).widened()
        if votes is None and self._pooled:
            sd, precision = self._pooled_sd, self._pooled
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
        Calibration rows, which the model must not have been fitted or tuned on.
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
        rows = self._model.observed(self._model.shares(X), X, Y)
        misses = abs(_angles(rows.target) - _angles(rows.X)).max(axis=1)
        self._misses = np.sort(misses)
        if (totals := _totals(rows, Y, votes)) is not None:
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
        size = max(_GROUP_ROWS, _fewest_rows(level), len(self._votes) // _MOST_GROUPS)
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
        check_same_order(X=X, votes=votes)
        centre = _angles(self._model.shares(X))
        width: Any = _limit(self._misses, level)
        if votes is not None:
            width = self._widths(read_votes(votes, len(centre)), level)[:, None]
        # The margin keeps a row that ties with the quantile inside, whatever the rounding.
        width += 1e-7
        lower, upper = np.sin(np.clip([centre - width, centre + width], 0, np.pi / 2)) ** 2
        lower[:, -1] = 1
        return frame_like(X, lower, self._model.classes), frame_like(X, upper, self._model.classes)


def _fewest_rows(level: float) -> int:
    return math.ceil(level / (1 - level) - 1e-9)


def _limit(misses: Array, level: float) -> float:
    """The one of these sorted misses that a new miss stays within at this level."""
    if len(misses) < _fewest_rows(level):
        raise ValueError(
            f"level={level} needs at least {_fewest_rows(level)} calibration rows, but there are "
            f"{len(misses)}; hold out more rows, or lower level"
        )
    return float(misses[max(math.ceil((len(misses) + 1) * level - 1e-9), 1) - 1])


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
