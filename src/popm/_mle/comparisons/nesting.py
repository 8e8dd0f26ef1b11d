"""How the parameters of one model of the cuts lie among those of another, on the same rows."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from ..._typing import Array
from ..cuts import CutModel, Matrix, dense

# What a nested model's parameter may leave outside the larger model, of its mean square.
_OUTSIDE = 1e-7


def overlap(first: CutModel, second: CutModel) -> Array:
    """The mean product of the changes that two parameters make to the cuts, or to the log scale."""
    (left, left_places, left_steps), (right, right_places, right_steps) = map(
        _axes, (first, second)
    )
    columns = np.block([[dense(one.T @ other) for other in right] for one in left])
    steps = left_steps.T @ right_steps / len(left_steps)
    cuts = columns[np.ix_(left_places, right_places)] * steps
    return linalg.block_diag(cuts, dense(first.scale.T @ second.scale)) / first.rows


def _axes(model: CutModel) -> tuple[list[Matrix], Array, Array]:
    """Columns; and for each parameter but the scale's, its column and how it moves each cut."""
    before, (cuts, count) = np.column_stack([np.ones(model.rows), model.nominal]), model.basis.shape
    width, slopes = before.shape[1], model.location.shape[1]
    places = np.append(np.repeat(np.arange(width), count), width + np.arange(slopes))
    steps = np.hstack([np.tile(model.basis, width), -np.ones((cuts, slopes))])
    return [before, model.location], places, steps


def projection(source: CutModel, onto: CutModel) -> tuple[Array, Array]:
    """The map from a point of `source` to the nearest of `onto`, and where that is exact."""
    gram, cross = overlap(onto, onto), overlap(onto, source)
    own = overlap(source, source).diagonal().copy()
    # Moving the log scale by a constant is only a change of units, so scale columns are centred.
    first, second = (model.scale.T @ np.ones(model.rows) / model.rows for model in (onto, source))
    here, there = onto.slices.scale, source.slices.scale
    gram[here, here] -= np.outer(first, first)
    cross[here, there] -= np.outer(first, second)
    own[there] -= second**2
    size = np.sqrt(gram.diagonal())[:, None]
    factor = linalg.cho_factor(gram / size / size.T + 1e-14 * np.eye(len(gram)))
    mapping = linalg.cho_solve(factor, cross / size) / size
    return mapping, own - (mapping * cross).sum(axis=0) <= _OUTSIDE * own


def is_nested(small: CutModel, large: CutModel) -> bool:
    # An offset of one model alone must be something that the larger could fit.
    offsets = [np.zeros(m.rows) if m.offset is None else m.offset for m in (small, large)]
    moved = replace(small, location=(offsets[0] - offsets[1])[:, None])
    return all(projection(model, large)[1].all() for model in (small, moved))
