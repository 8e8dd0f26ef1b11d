"""The grid of alpha and gamma: scoring it, widening it, and looking closer at its best."""

from collections.abc import Callable
from itertools import product
from typing import Any

from scipy import linalg

from .path import Path, Scores

# Each at least doubles alpha or gamma, so this covers any grid that is within a factor of 4,000.
_MOST_WIDENINGS = 12
# A gain below this share of the score is no reason to widen the grid further.
_PLATEAU = 1e-5
# A fit is short of landmarks once its degrees of freedom reach this share of their number.
_CROWDED = 1 / 3


class Grid:
    """`path_at(gamma, closely)` gives the fits at one gamma, on few landmarks or on many."""

    def __init__(
        self, path_at: Callable[[Any, bool], Path], least_alpha: float, scores: Scores
    ) -> None:
        self._path_at, self._least_alpha, self._scores = path_at, least_alpha, scores
        self._paths: dict[tuple[float, bool], Path] = {}

    def _path(self, gamma: float, closely: bool) -> Path:
        path = self._paths.pop((gamma, closely), None)
        self._paths = dict(list(self._paths.items())[-1:])  # few at a time, for memory's sake
        return self._paths.setdefault((gamma, closely), path or self._path_at(gamma, closely))

    def _lacks_landmarks(self, alpha: float, gamma: float) -> bool:
        """Whether the fit uses so many degrees of freedom that more landmarks could change it."""
        values = linalg.eigvalsh(self._path(gamma, False).fit(0, alpha).hessian.gram).clip(0)
        return bool((values / (values + alpha)).sum() > _CROWDED * len(values))

    def _add(self, alphas: list[float], gamma: float, closely: bool) -> None:
        for alpha in sorted(alphas, reverse=True):
            self._scores.add(self._path(gamma, closely), alpha, gamma)

    def search(self, alphas: list[float], gammas: list[float], can_look_closer: bool) -> None:
        alphas, gammas = sorted(alphas), sorted(gammas)
        for gamma in gammas:
            self._add(alphas, gamma, closely=False)
        self._widen(alphas, gammas, closely=False)
        if can_look_closer and self._lacks_landmarks(*self._scores.best):
            self._climb(alphas, gammas)
            self._widen(alphas, gammas, closely=True)

    def _climb(self, alphas: list[float], gammas: list[float]) -> None:
        """Score the best point's neighbours on many landmarks, until none is new."""
        seen: set[tuple[float, float]] = set()
        while True:
            alpha, gamma = self._scores.best
            near = product(_around(gammas, gamma), _around(alphas, alpha)[::-1])
            if not (unseen := [(a, g) for g, a in near if (a, g) not in seen]):
                return
            for alpha, gamma in unseen:
                self._add([alpha], gamma, closely=True)
            seen.update(unseen)

    def _widen(self, alphas: list[float], gammas: list[float], closely: bool) -> None:
        """Extend the two lists outwards while the best lies on an edge and that pays."""
        for _ in range(_MOST_WIDENINGS):
            (alpha, gamma), before = self._scores.best, self._scores[self._scores.best][0]
            further = _beyond(sorted(a for a, g in self._scores if g == gamma), alpha)
            if further is not None and further >= self._least_alpha:
                self._add([further], gamma, closely)
                alphas[:] = sorted({*alphas, further})
            if (further := _beyond(gammas, gamma)) is not None:
                self._add(_around(alphas, alpha) if closely else alphas, further, closely)
                gammas[:] = sorted([*gammas, further])
            if before - self._scores[self._scores.best][0] <= _PLATEAU * before:
                break


def _beyond(grid: list[float], best: float) -> float | None:
    """The next value outwards, if `best` is at an end of a rising grid of two or more."""
    if len(grid) < 2 or best not in (grid[0], grid[-1]):
        return None
    if best == grid[0]:
        return best / min(max(grid[1] / best, 2.0), 100.0)
    return best * min(max(best / grid[-2], 2.0), 100.0)


def _around(grid: list[float], value: float) -> list[float]:
    at = grid.index(value)
    return grid[max(at - 1, 0) : at + 2]
