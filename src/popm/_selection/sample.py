"""Parts of the rows, weighted so that a penalty keeps its strength on them."""

from dataclasses import replace

import numpy as np

from .._data.rows import Block, Dataset, LocalRows
from .._typing import Array


def local_block(data: Dataset) -> Block:
    assert isinstance(data.rows, LocalRows)
    return data.rows.block


def sample_rows(data: Dataset, size: int) -> Block:
    """At most about `size` rows, with weights on the scale of the data's own.

    Since the loss is a sum, a penalty tuned on these rows then carries over to all of them.
    """
    block = data.rows.sample(size)
    if block.weights is None:
        return block
    return replace(block, weights=block.weights * len(block) / data.rows.extent.rows)


def training_part(data: Dataset, sample: Block, kept: Array, precomputed: bool) -> Dataset:
    """The `kept` rows of a sample. A precomputed kernel needs all, so the rest get no weight."""
    if not precomputed:
        return data.part(sample.take(kept))
    weights = np.zeros(len(local_block(data)))
    weights[sample.full_index()[kept]] = sample.full_weights()[kept]
    return data.part(replace(local_block(data), weights=weights))
