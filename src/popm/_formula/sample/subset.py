"""`subset=`: the rows to fit. The others stay in a survey's design."""

from typing import Any

import numpy as np
import pandas as pd

from ..._typing import Array, Table
from ..language.evaluation import Coding
from ..language.text import ModelTerm, parse
from .frame import find_gaps, keep_rows, without_blank_rows

_WANTED = "subset must be True or False for each row, as in subset='age >= 18'"


def subset_terms(subset: Any, names: tuple[str, ...]) -> list[ModelTerm]:
    """A condition in text is one term, so that its columns are read as a formula's are."""
    if not isinstance(subset, str):
        return []
    text = f"`{subset}`" if subset in names else f"{{{subset}}}"
    return [term for term in parse(text, names) if term.degree][:1]


def rows_inside(subset: Any, terms: list[ModelTerm], whole: pd.DataFrame, table: Table) -> Array:
    """For the rows that are not blank. One that a gap leaves in doubt is in, to count as a gap."""
    if terms:
        (condition,) = terms[0].factors
        read = whole[condition.columns]
        inside = np.any([np.zeros(len(read), dtype=bool), *find_gaps(read).values()], axis=0)
        coding = Coding(condition, keep_rows(read, ~inside, ()))
        flags = coding.fitted().ravel()
        if (coding.levels is not None and not coding.is_flag) or not np.isin(flags, (0, 1)).all():
            raise ValueError(f"{_WANTED}, but {subset!r} has other values")
        inside[~inside] = flags
    else:
        if isinstance(subset, pd.Series) and not subset.index.equals(whole.index):
            raise ValueError("subset has another index than the data; make it a column of the data")
        flags = pd.array(np.asarray(subset, object))
        if flags.shape != (len(whole),) or flags.dtype != "boolean" or flags.isna().any():
            raise ValueError(f"{_WANTED}: {len(whole):,} values, with no gaps")
        inside = flags.to_numpy(bool)
    if not inside.any():
        raise ValueError("subset leaves no rows to fit")
    return inside[without_blank_rows(whole.reset_index(drop=True), table).index]
