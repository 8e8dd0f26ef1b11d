"""The linear fit, for callers that try several penalties on the same rows."""

from .._data.rows import Dataset
from .._families.base import Loss
from .._predictors.models import LatentModel
from .designs.linear import LinearDesign
from .objective import Control, Objective, Solution


def fit_linear(
    data: Dataset,
    loss: Loss,
    alpha: float,
    control: Control,
    *,
    standardize: bool = True,
    start: Solution | None = None,
) -> tuple[LatentModel, Solution]:
    """Fit dense, sparse or Dask rows.

    `start` is a solution on the same rows with the same `standardize`, and penalised if this one
    is. Its design and its Hessian are used again.
    """
    if start is None:
        design = LinearDesign(data.rows, standardize=standardize, unpenalised=alpha == 0)
        objective, hessian = Objective(design, loss, alpha, data), None
    else:
        objective, hessian = Objective(start.design, loss, alpha, data), start.hessian
    solution = objective.solve(control, start, hessian)
    return objective.model(solution), solution
