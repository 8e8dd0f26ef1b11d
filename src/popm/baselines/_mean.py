"""The baseline that ignores the features."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.rows import Dataset
from .._estimators.base import MembershipEstimator
from .._typing import Array


@dataclass(frozen=True)
class ConstantModel:
    mean: Array

    def shares(self, X: Any) -> Array:
        return np.tile(self.mean, (X.shape[0], 1))


class MeanMembership(MembershipEstimator):
    """Predicts the weighted mean of the training shares for every row.

    Parameters
    ----------
    classes : list, optional
        As for `popm.ProportionalOdds`.

    Attributes
    ----------
    classes_ : array of shape (K,)

    Examples
    --------
    >>> from popm.baselines import MeanMembership
    >>> MeanMembership().fit([[0], [1]], [[1, 1, 0], [0, 5, 5]]).predict([[7]])
    array([[0.25, 0.5 , 0.25]])
    """

    def _may_overfit(self, data: Dataset) -> bool:
        return False

    def _fit(self, data: Dataset) -> dict[str, Any]:
        return {"_model": ConstantModel(data.mass / data.mass.sum())}
