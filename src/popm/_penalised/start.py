"""Where a fit starts: at the marginal shares, or a few Newton steps on."""

from typing import NamedTuple

import numpy as np

from .._backend.native import core, threads
from .._data.rows import Dataset
from .._families.base import Loss, function_count
from .._families.cumulative import CumulativeLoss
from .._solvers.hessian import Hessian
from .._typing import Array
from .designs.base import Design

# With more variables, a Newton step costs more than the solver's steps that it saves.
_MOST_VARIABLES = 64
# With more classes, a sample tells their widths worse than the whole's marginal shares do.
_MOST_SAMPLED_CLASSES = 12
# From the marginal shares an ordinary fit takes three steps, and one with a weak penalty six.
_MOST_STEPS = 8
# After a step that gains less than this, per unit of weight, L-BFGS-B needs only one or two.
_NEAR = 3e-4


class Start(NamedTuple):
    point: Array
    hessian: Hessian | None = None  # from near `point`
    iterations: int = 0
    at: tuple[float, Array] | None = None  # the objective and its gradient


def cold_start(design: Design, loss: Loss, alpha: float, data: Dataset, most: int) -> Start:
    """In up to `most` iterations."""
    size, parameters = design.size, loss.start(data.mass)
    variables = size + len(parameters)
    small = most > 0 and size > 0 and variables <= _MOST_VARIABLES
    rows = design.few_rows() if small and isinstance(loss, CumulativeLoss) else None
    if rows is None or (rows.is_sample and len(data.mass) > _MOST_SAMPLED_CLASSES):
        return Start(np.concatenate([np.zeros(function_count(loss) * size), parameters]))
    assert isinstance(loss, CumulativeLoss)
    block, none = rows.block, np.empty((len(rows.block), 0))
    features = block.X, rows.shift, rows.scale, none, none, None
    observed = block.target, block.weights, len(data.mass)
    model = core.LinearModel(loss.link, *features, *observed, "cumulative")
    # A sample's optimum is itself about this far below the whole's.
    near = data.rows.extent.weight * max(_NEAR, variables / len(block) / 2 * rows.is_sample)
    penalty = np.zeros(size) + alpha * design.penalty
    point, steps, known = core.newton_start(
        model, penalty, parameters, min(most, _MOST_STEPS), near, threads()
    )
    if known is None or rows.is_sample:  # a sample's own targets may lack a class
        return Start(point, None, steps)
    (value, gradient, gram, cross, inner), weight = known, data.rows.extent.weight
    hessian = Hessian(gram, cross, inner, inner[:1, :1])
    return Start(point, hessian, steps, (value / weight, gradient / weight))
