"""Checks of a target that is one label a row."""

from collections.abc import Hashable
from numbers import Real
from typing import Any
from unicodedata import normalize

import numpy as np

from .._typing import Array, Table
from .frames import typed_series
from .messages import listing, show
from .names import no_answer_codes
from .tables import NUMERAL, as_array, is_missing

MOST_CLASSES = 1000
# More distinct values than this need a reason to be taken for classes.
_FEW = 25
# Labels are continuous if this share of the rows have one of their own.
_MOSTLY_UNIQUE = 0.9
_FINEST_STEP = 0.25  # of a scale of scores: quarter points
# The zero-width space, the word joiner, the byte-order mark and the marks of direction.
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u2060\ufeff\u200e\u200f"))
# Words that pandas reads from a file as gaps, and that may name a class.
_READ_AS_GAPS = ("None", "NA", "N/A", "n/a", "NULL", "null")
_KEEP_WORDS = "read the file with keep_default_na=False, na_values=['']"


def tidy(value: Any) -> Any:
    """Text in one Unicode form and without stray spaces. Anything else as it is."""
    if not isinstance(value, str):
        return value
    plain = value if value.isascii() else normalize("NFKC", value).translate(_INVISIBLE)
    return " ".join(plain.rstrip("\0").split())


def meaning(label: Any) -> Any:
    """What all spellings of a label have in common: the tidy text, or the number that it holds."""
    text = tidy(label)
    numeral = text.replace("\N{MINUS SIGN}", "-") if isinstance(text, str) else ""
    if not NUMERAL.fullmatch(numeral):
        return text
    return float(numeral) if "." in numeral else int(numeral)


def class_scores(classes: Any) -> Array:
    """What each class adds to the expected score: its name if all are numbers, or else 1 to K."""
    values = [meaning(label) for label in class_array(classes).tolist()]
    numeric = all(isinstance(value, Real) for value in values)
    return np.array(values, float) if numeric else np.arange(1.0, len(values) + 1)


def class_array(classes: Any) -> Array:
    """Class names as a 1-D array that keeps their types."""
    items = [item.item() if isinstance(item, np.generic) else item for item in classes]
    if all(isinstance(item, bool | int | float) for item in items):
        return np.array(items)
    return np.fromiter(items, object, len(items))


def check_classes(classes: Any) -> Array:
    if isinstance(classes, str | bytes | set | frozenset) or not np.iterable(classes):
        raise TypeError(f"classes must list the classes from lowest to highest, not {classes!r}")
    array = class_array(classes)
    if not all(isinstance(item, Hashable) for item in array):
        raise TypeError("classes must be a flat list of labels")
    if len(set(array.tolist())) < len(array) or any(map(is_missing, array)):
        raise ValueError(f"classes must name each class once, without NaN, not {listing(array)}")
    check_class_count(len(array), "classes")
    return array


def check_class_count(count: int, name: str) -> None:
    if count > MOST_CLASSES:
        raise ValueError(
            f"{name} has {count:,} classes, over the limit of {MOST_CLASSES:,}; merge neighbouring "
            "classes, or use a regressor if the target is continuous"
        )


def declared_order(column: Table) -> Array | None:
    """That of an ordered pandas Categorical, a polars Enum or an ordered Arrow dictionary."""
    dtype: Any = getattr(typed_series(column), "dtype", None)
    if not getattr(dtype, "ordered", False):
        return None
    spellings: dict[Any, Any] = {}
    for category in dtype.categories.tolist():
        spellings.setdefault(tidy(category), category)
    return class_array(spellings.values())


def check_gaps_are_no_class(classes: Array, seen: Any, name: str) -> None:
    """For labels with gaps: refuse if a class that none of them has was probably made a gap."""
    for word in _READ_AS_GAPS:
        if word in classes.tolist() and word not in map(tidy, seen):
            raise ValueError(
                f"{name} has gaps and never the class {word!r}, which pandas reads as a gap; "
                f"{_KEEP_WORDS}, or take {word!r} out of the classes"
            )


def read_labels(column: Table, name: str, offset: int = 0) -> Array:
    """Labels as a 1-D array of numbers or of objects, none missing."""
    labels = as_array(column, name).ravel()
    if labels.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} is complex; pass labels or shares")
    if labels.dtype.kind in "biu":
        return labels
    if labels.dtype.kind == "f":
        bad = ~np.isfinite(labels)
    else:
        labels = labels.astype(object)
        types = set(map(type, labels))
        if not all(issubclass(kind, Hashable) for kind in types):
            raise TypeError(f"{name} holds a collection in each row; pass an (n, K) table instead")
        if all(issubclass(kind, Real | np.bool_) for kind in types):
            numbers = np.array(labels.tolist())
            numbers = numbers.astype(float) if numbers.dtype == object else numbers
            return read_labels(numbers, name, offset)
        bad = np.array([type(label) is not str and is_missing(label) for label in labels])
    if bad.any():
        row = int(bad.argmax())
        kind = "an infinite" if labels[row] in (np.inf, -np.inf) else "a missing (NaN)"
        remedy = "drop that row"
        if any(isinstance(label, str) for label in labels):
            remedy += f", or if pandas took a class such as 'None' for a gap, {_KEEP_WORDS}"
        raise ValueError(f"{name} has {kind} label in row {row + offset}; {remedy}")
    return labels


def factorize(labels: Array) -> tuple[Array, Array]:
    """The distinct labels (sorted, if numbers), and each row's place among them."""
    if labels.dtype == object:
        places: dict[Any, int] = {}
        codes = np.array([places.setdefault(label, len(places)) for label in labels], np.int32)
        return class_array(places), codes
    if len(labels) and labels.dtype.kind != "b":  # counting is quicker than sorting
        low, high = labels.item(labels.argmin()), labels.item(labels.argmax())
        if low > -(2**30) and high < 2**30 and int(high) - int(low) < 10 * MOST_CLASSES:
            codes = labels.astype(np.int32)
            if labels.dtype.kind != "f" or (codes == labels).all():
                codes -= int(low)
                counts = np.bincount(codes)
                distinct = (counts.nonzero()[0] + int(low)).astype(labels.dtype)
                if len(distinct) < len(counts):
                    codes = ((counts > 0).cumsum(dtype=np.int32) - 1)[codes]
                return distinct, codes
    distinct, inverse = np.unique(labels, return_inverse=True)
    return distinct, inverse.astype(np.int32)


def _are_on_grid(distinct: Array) -> bool:
    return distinct.dtype.kind != "f" or bool((distinct % _FINEST_STEP == 0).all())


def looks_continuous(distinct: Array, rows: int) -> bool:
    """Whether these numbers are measurements rather than the points of a scale."""
    count = len(distinct)
    if count > _FEW and count > _MOSTLY_UNIQUE * rows:
        return True
    return count > min(_FEW, rows / 2) and not _are_on_grid(distinct)


def natural_order(distinct: Array, counts: Array, name: str) -> Array:
    """The classes that labels stand for when no order is given. `counts` are their rows."""
    if distinct.dtype == object:
        texts = {meaning(label): label for label in distinct}
        if not all(isinstance(number, Real) for number in texts):
            raise ValueError(
                f"{name} has word labels {listing(distinct)}, and their order is unknown; pass "
                "classes=[lowest, ..., highest], an ordered pandas Categorical or a polars Enum"
            )
        numbers, places = np.unique([*map(meaning, distinct)], return_inverse=True)
        numbers = natural_order(numbers, np.bincount(places, counts).astype(int), name)
        one_spelling = len(texts) == len(distinct) and all(isinstance(t, str) for t in distinct)
        return class_array(texts[n] for n in numbers.tolist()) if one_spelling else numbers
    count, rows = len(distinct), sum(counts.tolist())
    if looks_continuous(distinct, rows):
        check_class_count(count if _are_on_grid(distinct) else 0, name)
        raise ValueError(
            f"{name} looks continuous ({count:,} distinct values in {rows:,} rows); fit it with "
            "popm.clm, cut it into classes, use popm.targets.from_scores, or pass classes=[...] if "
            "these are classes"
        )
    check_class_count(count, name)
    if codes := no_answer_codes(distinct.tolist(), rows, counts[-1] if rows else 0):
        raise ValueError(
            f"{name} has the labels {listing(codes)}, which seem to mean no answer; drop those "
            "rows, or list every class in classes=[...] to rank them as classes"
        )
    return distinct.astype(distinct.dtype.type)


def places_among(labels: list[Any], classes: Array) -> Array:
    """Each label's place in `classes`, however it is spelled, or else -1."""
    exact = {label: place for place, label in enumerate(classes.tolist())}
    meant = {meaning(label): place for label, place in exact.items()}
    meant = {str(label): place for label, place in exact.items()} | meant
    found = [exact[k] if k in exact else meant.get(meaning(k), -1) for k in labels]
    return np.array(found, dtype=np.int32)


def ranks(distinct: Array, codes: Array, classes: Array, name: str, offset: int = 0) -> Array:
    """Each row's place in `classes`."""
    if distinct.tolist() == classes.tolist():
        return codes
    found = places_among(distinct.tolist(), classes)
    if (found < 0).any():
        row = int((found[codes] < 0).argmax())
        label = distinct[codes[row]]
        raise ValueError(
            f"{name} has the label {show(label)} in row {row + offset}, which is not in classes "
            f"{listing(classes)}; {near_match(label, classes)}"
        )
    return found[codes]


def caseless(value: Any) -> str:
    """What a text has in common with its forms in other cases, and with other spaces within."""
    return tidy(str(value)).replace(" ", "").casefold()


def near_match(label: Any, classes: Array) -> str:
    """The remedy for a label that is not a class."""
    for known in classes:
        if caseless(known) == caseless(label):
            return f"did you mean {show(known)}?"
    return "correct it, or give every class in classes=[...]"
