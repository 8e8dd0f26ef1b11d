"""Brings what was observed and what was predicted to the same classes."""

from typing import Any

from .._data import Target, check_same_order
from .._data.labels import check_classes
from .._data.messages import listing
from .._data.tables import is_lazy
from .._data.target import Summary, agree, check_lengths, read_part, target_of
from .._typing import Array, Table


def in_memory(*tables: Table) -> tuple[Table, ...]:
    if not any(map(is_lazy, tables)):
        return tables
    import dask

    return dask.compute(*tables, traverse=False)


def _is_named(summary: Summary) -> bool:
    return summary.columns is not None and summary.columns != list(range(summary.width))


def _shared_classes(summaries: dict[str, Summary]) -> Array:
    """The classes that the two arguments imply between them."""
    for summary in summaries.values():
        if summary.order is not None:
            return check_classes(summary.order)
    tables = {name: summary for name, summary in summaries.items() if summary.distinct is None}
    if not tables:
        return agree(list(summaries.values()), None, "Y_true with Y_pred")[0]
    name = max(tables, key=lambda name: (_is_named(tables[name]), tables[name].width))
    if len(tables) == 2 or _is_named(tables[name]):
        return agree([tables[name]], None, name)[0]
    (other,) = summaries.keys() - tables.keys()
    labels, width = summaries[other].distinct, tables[name].width
    assert labels is not None
    if len(labels) != width:
        raise ValueError(
            f"{other} has the labels {listing(labels)}, and which of the {width} columns of {name} "
            "they stand for is unknown; pass classes=[...], such as the model's classes_"
        )
    return agree([summaries[other]], None, other)[0]


def read_pair(Y_true: Table, Y_pred: Table, classes: Any) -> tuple[Target, Target]:
    check_same_order(Y_true=Y_true, Y_pred=Y_pred)
    parts = {"Y_true": read_part(Y_true, "Y_true"), "Y_pred": read_part(Y_pred, "Y_pred")}
    summaries = {name: part.summary for name, part in parts.items()}
    check_lengths(summaries["Y_true"].rows, summaries["Y_pred"].rows, "Y_pred", "Y_true")
    if not summaries["Y_true"].rows:
        raise ValueError("Y_true has no rows: 0 sample(s); pass some")
    implied = classes is None
    order = _shared_classes(summaries) if implied else check_classes(classes)
    true, predicted = (target_of(part, order, name, fitted=implied) for name, part in parts.items())
    return true, predicted
