"""The iterative block's own error, from evaluating one point with other draws of its probes."""

from typing import NamedTuple

import numpy as np

from ..._typing import Array
from ..cuts import CutModel
from ..information import whitening
from .approximation import Approximation
from .integral import Integral

# Two draws will do if they move no estimate by as much as this share of its standard error.
_MOST_DRAWS, _CLEARLY_SMALL = 6, 0.005


class BlockError(NamedTuple):
    estimates: float = 0.0  # of the worst contrast, over its standard error
    loss: float = 0.0
    variances: float = 0.0  # relative, of the modes' variances; a hundredth of levels have more


class Redraws:
    """Made just after `integral` has evaluated `point`. For `axes`, see `examine`."""

    def __init__(
        self, integral: Integral, model: CutModel, point: Array, rule: Approximation, axes: Array
    ) -> None:
        self._top, self._rule = integral.evaluate(model, point, rule), rule
        self._covariances = [integral.covariances()]
        self._changes = np.zeros((0, 1 + len(point)))  # of the loss, and of the whitened gradient
        for seed in range(1, 1 + _MOST_DRAWS) if rule.probes else ():
            if seed == 3 and np.linalg.norm(self._changes[:, 1:]) < _CLEARLY_SMALL:
                break
            loss, gradient = integral.evaluate(model, point, rule._replace(seed=seed))[:2]
            change = np.append(loss - self._top.loss, (gradient - self._top.gradient) @ axes)
            self._changes = np.vstack([self._changes, change])
            self._covariances.append(integral.covariances())

    def covariances(self) -> dict[tuple[int, int], Array]:
        """Those of `Integral`, as the mean of all draws."""
        draws = self._covariances
        return {key: np.mean([each[key] for each in draws], axis=0) for key in draws[0]}

    def error(self, information: Array) -> BlockError:
        """From root mean squares of the changes, and the search's own tolerances.

        A change holds the errors of two draws, so on average it overstates by the root of 2.
        """
        count, tolerances = len(self._changes), self._rule.tolerances
        if not count:
            return BlockError()
        if not self._top.has_converged:
            return BlockError(np.inf, np.inf, np.inf)
        frame = whitening(information)
        moves = [frame.pull_back(change, 1.0) for change in self._changes[:, 1:]]
        estimates = np.hypot(np.linalg.norm(moves, 2) / count**0.5, tolerances.optimum)
        loss = np.hypot(np.linalg.norm(self._changes[:, 0]) / count**0.5, tolerances.loss)
        variances = [
            np.array([each[fine, coarse].trace(axis1=1, axis2=2) for each in self._covariances])
            for fine, coarse in self._covariances[0]
            if fine == coarse
        ]
        spread = max(np.quantile(v.std(axis=0) / v.mean(axis=0), 0.99) for v in variances)
        return BlockError(float(estimates), float(loss), float(spread / count**0.5))
