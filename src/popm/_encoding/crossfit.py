"""Each training row's effects, from the other folds."""

from dataclasses import dataclass

import numpy as np

from .._typing import Array
from .effects import Crossed


@dataclass(frozen=True)
class CrossFit:
    """The effects' model on the distinct rows. Row i is distinct row `places[i]`, or -1 if none.

    Y is clear of the covariates. A distinct row's fold is its number in `units`, modulo the folds.
    One that is `hidden` informs the fit, but gets the values of an unseen level.
    """

    design: Crossed
    Y: Array
    variances: Array
    units: Array
    places: Array
    hidden: Array | bool = False

    def __call__(self, count: int, held_out: Array | None = None) -> tuple[Array, list[Array]]:
        """Each level's values without the rows `held_out`, and each row's without its fold too.

        The rows' have an array for each term, of the shape that a `Term` gives.
        """
        folds = (self.units % count).astype(np.int32)
        if held_out is not None:
            folds[self.places[held_out][self.places[held_out] >= 0]] = count
        keeps, size = 1 - np.eye(count + 1), len(self.design.cross)
        keeps[count] = 0
        effects = self.design.cross_fit(self.Y, self.variances, folds, keeps)
        cells = self.design.levels.T * np.intp(count + 1) + folds
        counts = np.bincount(cells.ravel(), minlength=size * (count + 1)).reshape(size, -1) @ keeps
        table = np.stack([effects[:, :, 0], effects[:, :, 1], np.log1p(counts)])
        # The last place holds zeros.
        flat = np.column_stack([table.reshape(3, -1), np.zeros(3)])
        rows = (np.append(np.where(self.hidden, -1, each), -1).take(self.places) for each in cells)
        return table[:, :, count].T, [flat.take(each, axis=1) for each in rows]
