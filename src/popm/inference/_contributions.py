"""Shapley values of the expected score, by original column.

A set of columns is worth the mean score of the background rows once they are given a row's values
in those columns (Štrumbelj and Kononenko 2014). With few columns every set is tried. With more,
columns join in random orders, each also reversed (Mitchell, Cooper, Frank and Holmes 2022).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from scipy.special import comb

from .._data.columns.table import is_records, read_frame
from .._data.features import check_has_rows
from .._data.frames import index_of, library_of, make_frame, to_list
from .._data.messages import listing
from .._typing import Array, Table
from ._wrapped import class_values, unwrap

# The predictions that one row may take: to try every set, and to try random orders.
_EXACT, _SAMPLED = 2**15, 2**13
_FEWEST_ORDERS = 16
_MOST_COLUMNS = 2000
_CELLS_AT_ONCE = 2**21


@dataclass(frozen=True)
class Hybrids:
    """Scores rows that take some columns from one row of `table`, and the rest from another."""

    table: pd.DataFrame
    score: Callable[[pd.DataFrame], Array]

    def __call__(self, own: Any, other: Any, turns: Array, order: Any, step: Any) -> Array:
        """Column j is from row `own` where ``turns[order, j] < step``. The rest broadcast."""
        shape = np.broadcast(own, other, order, step).shape
        scores, batch = np.empty(shape), max(_CELLS_AT_ONCE // self.table.shape[1], 1)
        for at in range(0, scores.size, batch):
            ours, theirs, orders, steps = (
                np.broadcast_to(each, shape).flat[at : at + batch]
                for each in (own, other, order, step)
            )
            columns = {
                name: column.array.take(np.where(turns[orders, j] < steps, ours, theirs))
                for j, (name, column) in enumerate(self.table.items())
            }
            scores.flat[at : at + batch] = self.score(pd.DataFrame(columns, copy=False))
        return scores


def _by_every_set(hybrids: Hybrids, rows: Array, background: Array) -> Array:
    width = hybrids.table.shape[1]
    sets = np.arange(2**width)
    absent = sets[:, None] >> np.arange(width) & 1
    others = width - absent.sum(axis=1, keepdims=True) - (1 - absent)
    weights = (1 - 2 * absent) / (width * comb(width - 1, others))
    worth = [
        hybrids(some[:, None, None], background, absent, sets[:, None], 1).mean(axis=2)
        for some in _batches(rows, len(sets) * len(background))
    ]
    return np.concatenate(worth) @ weights


def _gains(hybrids: Hybrids, rows: Array, background: Array, turns: Array) -> Array:
    """The mean gain of each column, as it joins each background row in its turn, both ways."""
    width = turns.shape[1]
    turns, background = np.concatenate([turns, width - 1 - turns]), np.tile(background, 2)
    orders, gains = np.arange(len(turns))[:, None], []
    for some in _batches(rows, turns.size):
        path = hybrids(
            some[:, None, None], background[:, None], turns, orders, np.arange(width + 1)
        )
        gains.append(np.diff(path)[:, orders, turns].mean(axis=1))
    return np.concatenate(gains)


def _by_random_orders(hybrids: Hybrids, rows: Array, background: Array) -> Array:
    width, rng = hybrids.table.shape[1], np.random.default_rng(0)
    count = max(_SAMPLED // (2 * width), _FEWEST_ORDERS)
    everyone = np.tile(background, max(count // len(background), 1))
    turns = rng.random((len(everyone), width)).argsort(axis=1)
    if len(everyone) <= count:
        return _gains(hybrids, rows, everyone, turns)
    # Rows meet a sample of the background. What that misses is measured on one typical row, which
    # keeps the sum exact, and all the values of an additive model.
    ranked = hybrids(0, background, turns, 0, 0).argsort(kind="stable")
    some = ranked[(2 * np.arange(count) + 1) * len(ranked) // (2 * count)]
    typical = background[some[[count // 2]]]
    gains = _gains(hybrids, np.append(typical, rows), background[some], turns[some])
    return gains[1:] - gains[0] + _gains(hybrids, typical, background, turns)


def _batches(rows: Array, predictions: int) -> list[Array]:
    return np.array_split(rows, min(-(-len(rows) * predictions // _EXACT), len(rows)))


def _in_pandas(table: Table, name: str) -> pd.DataFrame:
    if issparse(table):
        raise TypeError(f"{name} is sparse; pass {name}.toarray()")
    if not isinstance(table, pd.DataFrame):
        frame = read_frame(table)
        columns = (to_list(c) if library_of(c) else c for c in frame.columns)
        names = range(frame.width) if frame.names is None else frame.names
        table = pd.DataFrame(dict(zip(names, columns, strict=True)))
    check_has_rows(table.shape, name)
    return table


def _expected(predict: Callable[[Table], Array], named: bool, table: pd.DataFrame) -> Array:
    return np.ravel(predict(table if named else table.to_numpy()))


def contributions(model: Any, X: Table, background: Table, *, scores: Any = None) -> Table:
    """Say why each row got its prediction: Shapley values of the expected score, by column.

    A row's values sum to its expected score less the mean over `background`. They are exact while
    ``2**columns * len(background)`` is at most 32,768. Beyond that they are estimated from about
    8,000 predictions a row, with a fixed seed, and the sum is still exact.

    Parameters
    ----------
    model : fitted estimator
        Any of popm's, alone or at the end of a pipeline or a search.
    X : table or records
        The rows to explain, as `predict` takes them. At most 2,000 columns.
    background : table or records
        The rows to compare with, such as a few hundred of the training rows.
    scores : list of K numbers, optional
        Each class's value, as for `predict_frame`.

    Returns
    -------
    frame
        With the rows and columns of `X`; in its library, or else pandas.

    Examples
    --------
    >>> from popm import ProportionalOdds, datasets
    >>> from popm.inference import contributions
    >>> X, y = datasets.load_wine(return_X_y=True, as_frame=True)
    >>> contributions(ProportionalOdds().fit(X, y), X.loc[[6]], X).round(2)
       temp_warm  contact_yes
    6       0.57         0.35
    """
    wrapped = unwrap(model)
    values = class_values("expected", scores, wrapped.classes.tolist())[0]
    own, others = _in_pandas(X, "X"), _in_pandas(background, "background")
    # A column that the model does not read contributes nothing, and need cost nothing.
    known = getattr(model, "feature_names_in_", None)
    named = known is not None or is_records(X) or bool(library_of(X))
    used = [name for name in own if known is None or str(name) in known]
    if not used:  # no names in common: let the model say so, or go by position
        used, named = list(own), bool(library_of(X))
    if len(used) > _MOST_COLUMNS:
        raise ValueError(f"X has {len(used):,} columns, over the limit of {_MOST_COLUMNS:,}")
    if lacking := [name for name in used if name not in others]:
        raise ValueError(f"background lacks the columns {listing(lacking)}; give it those of X")
    score = partial(_expected, lambda table: wrapped.shares(table) @ values, named)
    for given in (own, others):  # so that a fault is named by the user's own row
        score(given[used])
    unlike = {name: object for name in used if own[name].dtype != others[name].dtype}
    both = [each[used].astype(unlike) for each in (own, others)]
    table = pd.concat(both, ignore_index=True).infer_objects()
    hybrids = Hybrids(table, score)
    explain = _by_every_set if 2 ** len(used) * len(others) <= _EXACT else _by_random_orders
    found = np.zeros(own.shape)
    found[:, own.columns.get_indexer(used)] = explain(
        hybrids, np.arange(len(own)), np.arange(len(own), len(table))
    )
    return make_frame(library_of(X) or "pandas", found, own.columns, index_of(X))
