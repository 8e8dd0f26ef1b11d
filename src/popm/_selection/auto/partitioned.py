"""A Dask table: a sample to learn the encoding from, and then all partitions encoded.

The sampled rows keep their cross-fitted values. The encoding never saw the other rows' targets, so
they are encoded as new rows are.
"""

from dataclasses import replace

from ..._data import dask as _dask
from ..._data.rows import Dataset
from ..sample import local_block, sample_rows
from .problem import Problem

# A fit holds about so many copies of a row as it came, and so many floats a column and a class.
_COPIES, _FLOATS = 2, 4
_FEWEST_ROWS = 3000


def sample_of(table: _dask.DaskTable, budget_mb: float) -> Dataset:
    """As many rows as the budget allows. If that is not all, its `whole` is the table."""
    data, rows = table.data, table.data.rows.extent.rows
    floats = _FLOATS * (data.rows.n_features + len(data.mass))
    a_row = _COPIES * table.frame_bytes / rows + 8 * floats
    room = max(int(min(budget_mb * 2**20 / a_row, rows)), _FEWEST_ROWS)
    block = sample_rows(data, room)
    block = replace(block, index=None, extras={**block.extras, "row": block.full_index()})
    return replace(data.part(block), whole=table if room < rows else None)


def all_rows(problem: Problem) -> Dataset:
    """The encoded rows that the problem's are a sample of, if a model can be fitted on them."""
    data, encoded = problem.data, problem.encoded
    if encoded is None or not _goes_beyond_sample(problem):
        return data
    sampled = local_block(data).extras["row"]
    return data.whole.encoded(encoded.encoding.__call__, sampled, encoded.matrix)


def _goes_beyond_sample(problem: Problem) -> bool:
    """With groups, the other rows' effects would come from their own group, and so leak."""
    if problem.data.whole is None or problem.encoded is None or problem.sparse:
        return False
    has_groups = "groups" in local_block(problem.data).extras
    return not (has_groups and problem.encoded.encoding.supervised)


def sampling_note(problem: Problem, blended: bool) -> str:
    """What was learned from which rows. A `blended` model may have more than trees."""
    if (whole := problem.data.whole) is None:
        return ""
    sample = f"From a sample of {problem.rows:,} of {whole.data.rows.extent.rows:,} rows"
    if blended and _goes_beyond_sample(problem):
        return (
            f"{sample}: the encoding, the choice of models, and any trees\n"
            "From all partitions, time allowing: the linear and kernel models"
        )
    return f"{sample}: the whole fit. Raise memory_budget_mb for more"
