"""Reads the arguments of an automatic fit, and encodes X if it is a frame or has gaps."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
from scipy.sparse import issparse

from ..._data import check_names, check_same_order
from ..._data import dask as _dask
from ..._data.features import check_has_rows
from ..._data.frames import is_lazy
from ..._data.rows import Dataset, LocalRows, read_dataset
from ..._encoding import Encoding, read_frame
from ..._encoding.fitting import Encoded, fit_encoding
from ..._typing import Table
from ..weighting import FIRST_GUESS, precision_in_use, weighted_at
from .partitioned import sample_of


def read_table(
    X: Table,
    Y: Table,
    sample_weight: Table,
    groups: Table,
    classes: Any,
    weighting: str,
    seed: int,
    budget_mb: float,
    fitted: Any = None,
    counts_from: int = 0,
) -> tuple[Dataset, Encoded | None]:
    """Rows of numbers, and their encoding if they needed one. `fitted` is an estimator to match.

    Of a Dask frame, they are as many rows as fit in `budget_mb`. From `counts_from` rows, the
    encoding gives the levels' counts too, which serve trees and blur kernels.
    """
    if isinstance(groups, str):
        raise TypeError(f"groups must hold a label for each row; for a column, pass X[{groups!r}]")
    extras = {} if groups is None else {"groups": groups}
    read = _dask.read_dataset if any(map(is_lazy, (X, Y, sample_weight, groups))) else read_dataset
    sample = None
    if is_lazy(X) and hasattr(X, "columns"):
        table = _dask.read_partitions(X, Y, sample_weight, classes, True, **extras)
        sample = sample_of(table, budget_mb)
        X = table.take(cast(LocalRows, sample.rows).block.extras["row"])
    frame = None if is_lazy(X) or issparse(X) else read_frame(X)
    if frame is None or (frame.names is None and frame.is_plain and sample is None):
        data = read(X, Y, sample_weight, classes, True, **extras)
        if fitted is not None:
            check_names(fitted, data.feature_names, data.rows.n_features)
        return data, None

    check_has_rows((len(frame), frame.width), "X")
    known = getattr(fitted, "feature_names_in_", None)
    is_reordered = known is not None and frame.names is not None and {*known} == {*frame.names}
    if fitted is not None and not is_reordered:
        check_names(fitted, frame.names, frame.width)
    # The target comes first, since the encoding learns from it.
    data = sample or read(np.zeros((len(frame), 1)), Y, sample_weight, classes, False, **extras)
    if sample is None:
        check_same_order(X=X, Y=Y, sample_weight=sample_weight, groups=groups)
    assert isinstance(data.rows, LocalRows)
    block, precision = data.rows.block, precision_in_use(data, weighting, FIRST_GUESS)
    weighed = data.rows if precision is None else weighted_at(data, precision).rows
    assert isinstance(weighed, LocalRows)
    counts = len(block) >= counts_from
    try:
        encoded = fit_encoding(
            frame, block.target, weighed.block.weights, block.extras.get("groups"), seed, counts
        )
    except ValueError as error:
        if data.whole is not None:
            error.add_note("Rows are counted within a sample of the Dask frame.")
        raise
    rows = LocalRows(
        replace(block, X=encoded.matrix, extras={**block.extras, "units": encoded.units})
    )
    return replace(data, rows=rows, feature_names=frame.names), encoded


def encoded_lazily(encoding: Encoding, X: Table) -> Any:
    """A Dask array of the encoded rows of a Dask table. Its columns are checked at once."""
    import dask

    empty = encoding(
        _dask.no_rows(X) if hasattr(X, "columns") else np.zeros((0, _dask.describe(X)[1]))
    )
    encode = dask.delayed(encoding.__call__, pure=False, traverse=False)
    blocks = [encode(block) for block in _dask.row_blocks(X)]
    lengths: list[Any] = _dask.known_lengths(X) or [np.nan] * len(blocks)
    return _dask.as_dask_array(blocks, lengths, empty.shape[1:], empty)
