"""A raw Dask frame: a sample to learn the encoding from, and then all partitions encoded.

The sampled rows keep their cross-fitted values. The encoding never saw the other rows' targets, so
they are encoded as new rows are.
"""

from dataclasses import replace

from scipy.sparse import issparse

from ..._data.dask import DaskTable
from ..._data.rows import Dataset, LocalRows
from ..._encoding.fitting import Encoded
from ..sample import sample_rows

# A fit holds about so many copies of a row as it came, and so many floats a column and a class.
_COPIES, _FLOATS = 2, 4
_FEWEST_ROWS = 3000


def sample_of(table: DaskTable, budget_mb: float) -> Dataset:
    """As many rows as the budget allows. If that is not all, its `whole` is the table."""
    data, rows = table.data, table.data.rows.extent.rows
    a_row = _COPIES * table.frame_bytes / rows + 8 * _FLOATS * (
        data.rows.n_features + len(data.mass)
    )
    room = max(int(min(budget_mb * 2**20 / a_row, rows)), _FEWEST_ROWS)
    block = sample_rows(data, room)
    block = replace(block, index=None, extras={**block.extras, "row": block.full_index()})
    return replace(data.part(block), whole=table if room < rows else None)


def in_one_place(data: Dataset, budget_mb: float) -> Dataset:
    """The same for rows of numbers, which may be here already."""
    return (
        data if isinstance(data.rows, LocalRows) else sample_of(DaskTable(data, [], 0), budget_mb)
    )


def _stays_sampled(data: Dataset, encoded: Encoded) -> bool:
    """With groups, the other rows' effects would come from their own group, and so leak."""
    assert isinstance(data.rows, LocalRows)
    block = data.rows.block
    return issparse(block.X) or (encoded.supervised and "groups" in block.extras)


def all_rows(data: Dataset, encoded: Encoded | None) -> Dataset:
    """The encoded rows that `data` is a sample of, where a model can be fitted on them."""
    if data.whole is None or encoded is None or _stays_sampled(data, encoded):
        return data
    assert isinstance(data.rows, LocalRows)
    sampled = data.rows.block.extras["row"]
    return data.whole.encoded(encoded.encoding.__call__, sampled, encoded.matrix)


def sampling_note(data: Dataset, encoded: Encoded | None, blended: bool) -> str:
    """What was learned from which rows. A `blended` model may have more than trees."""
    if data.whole is None:
        return ""
    sample = (
        f"From a sample of {data.rows.extent.rows:,} of {data.whole.data.rows.extent.rows:,} rows"
    )
    if blended and encoded is not None and not _stays_sampled(data, encoded):
        return (
            f"{sample}: the encoding, the choice of models, and any trees\n"
            "From all partitions, time allowing: the linear and kernel models"
        )
    return f"{sample}: the whole fit. Raise memory_budget_mb for more"
