"""Reads the arguments of `clm`, and refuses what may be misread.

A stored result does not pass through here again, so it opens even if its input is now refused.
"""

import re
from typing import Any

import numpy as np
import pandas as pd

from .._data.messages import listing, show
from .._data.rows import Block, LocalRows
from .._data.target import check_total_weight
from .._mle.units import look_like_a_surveys
from .._penalised.designs.outliers import far_value, find_stray
from .._typing import Array, Table
from .language.design import Formulas, numbers
from .language.evaluation import Coding
from .language.text import ModelTerm, columns_in, parse, right_side, sides, split_random
from .sample import frame as frames
from .sample.frame import Arrays, counted
from .sample.response import check_gaps, check_scatter, read_response
from .sample.sampling import Roles, Sample, group_codes

# Functions of a bare column that a far value spoils as it does the column itself.
_KEEPS_FAR_VALUES = re.compile(
    r"(poly|[bn]s|cr|scale|center|standardize)\((`[^`]+`|(?!\d)[\w.]+)[,)]"
)
_WANTS_TEXT = re.compile(r"""['"]|\.(str\b|astype|to_(numeric|datetime|timedelta))""")
_FLAGS = "subset must be True or False for each row, as in subset='age >= 18'"


def read_call(formula: str, data: Table, options: dict[str, Any]) -> tuple[Sample, list[str]]:
    """The sample, and notes on the rows that were left out."""
    roles, table, subset = Roles.of(options), frames.open_table(data), options["subset"]
    left, right = sides(formula)
    names, index = tuple(frames.column_names(table)), frames.row_labels(table)
    right, random = split_random(right, names)
    _check_combination(bool(random), roles, options)
    groups = [name for term in random for name in term.group]
    reserved = [*left, *roles.columns, *filter(None, [options["offset"]]), *groups]
    condition: list[ModelTerm] = []
    if isinstance(subset, str):  # one term, so that its columns are read as a formula's are
        condition = [parse(f"`{subset}`" if subset in names else f"{{{subset}}}", names)[1]]
        reserved += [subset] if subset in names else []
    dot = tuple(name for name in names if name not in reserved)
    texts = right, *(right_side(options[part], part) for part in ("scale", "nominal"))
    formulas = Formulas(*(list(parse(text, names, dot)) for text in texts))
    fixed = [term for part in formulas for term in part]
    terms = [*fixed, *(each for term in random for each in term.effects)]
    if both := [name for name in columns_in(terms) + groups if name in left]:
        raise ValueError(f"the column {both[0]!r} is on both sides of the model; take it off one")

    wanted = [*reserved, *columns_in(terms + condition)]
    labels = [*roles.clusters, roles.strata, *groups, *_read_as_text(terms + condition)]
    words = [] if left[1:] else left
    columns, formats = frames.read_columns(table, wanted, columns_in(terms), labels, words)
    gaps, filled = frames.find_gaps(columns), np.ones(len(index), dtype=bool)
    if len(gaps) == len(columns):
        filled = ~frames.blank_rows(table, np.all([*gaps.values()], axis=0))
    if words and left[0] in gaps and gaps[left[0]][filled].any():
        check_gaps(pd.Series(columns[left[0]], name=left[0]), options["classes"])
    inside, notes = filled, []
    if subset is not None:
        inside = filled & _rows_inside(subset, condition, columns, index)
        notes.append(f"outside the subset: {counted((filled & ~inside).sum(), 'row')}")
    if left[1:] and options["missing"] == "drop":
        votes = pd.DataFrame({name: columns[name] for name in left})
        gaps[" + ".join(left)] = (votes == 0).all(axis=1).to_numpy()
    used, note = _complete_rows(inside, gaps, index, options["missing"])
    notes, dropped = notes + note, index[inside & ~used] if note else index[:0]
    weights = _read_weights(columns, roles, used, index)
    if weights is not None and not weights.all():
        notes.append(f"left out for a weight of 0: {counted((weights == 0).sum(), 'row')}")
        used[used], weights = weights > 0, weights[weights > 0]

    kept = frames.keep_rows(columns, np.flatnonzero(used), left)
    index = index if used.all() else index[used]
    factors = (factor for term in fixed for factor in term.factors)
    bare = (f.columns for f in factors if f.is_column or _KEEPS_FAR_VALUES.match(f.label))
    for name in dict.fromkeys(columns[0] for columns in bare if columns):
        if kept[name].dtype.kind in "if":
            _check_far_values(name, kept[name].astype(float), index)
    target = {name: kept[name] for name in left}
    response = read_response(target, options, weights, bool(random), len(index) == filled.sum())
    check_scatter(response, options["family"] == "dirichlet", options["latent_noise"])
    population = {name: columns[name][filled] for name in roles.columns}
    rows = kept, index, population, used[filled], dropped, formats
    sample = Sample(_wording(formula, options), options, formulas, random, response, *rows)
    _check_repeats(sample)
    return sample, notes


def _read_as_text(terms: list[ModelTerm]) -> list[str]:
    """The columns that a term marks as levels, compares with text or converts by itself."""
    factors = (factor for term in terms for factor in term.factors)
    marked = (f for f in factors if f.marked or _WANTS_TEXT.search(f.code))
    return [name for factor in marked for name in factor.columns]


def _rows_inside(subset: Any, terms: list[ModelTerm], columns: Arrays, index: pd.Index) -> Array:
    """A row that a gap leaves in doubt is inside, to count as a gap."""
    if terms:
        read = {name: columns[name] for name in columns_in(terms)}
        inside = frames.in_any(frames.find_gaps(read), len(index))
        places = np.flatnonzero(~inside)
        coding = Coding(terms[0].factors[0], frames.keep_rows(read, places, ()), len(places))
        flags = coding.fitted.ravel()
        if (coding.levels is not None and not coding.is_flag) or not np.isin(flags, (0, 1)).all():
            raise ValueError(f"{_FLAGS}, but {subset!r} has other values")
        inside[~inside] = flags
    else:
        if isinstance(subset, pd.Series) and not subset.index.equals(index):
            raise ValueError("subset has another index than the data; make it a column of the data")
        flags = pd.array(np.asarray(subset, object))
        if flags.shape != (len(index),) or flags.dtype != "boolean" or flags.isna().any():
            raise ValueError(f"{_FLAGS}: {len(index):,} values, with no gaps")
        inside = flags.to_numpy(bool)
    if not inside.any():
        raise ValueError("subset leaves no rows to fit")
    return inside


def _complete_rows(
    inside: Array, gaps: dict[str, Array], index: pd.Index, missing: str
) -> tuple[Array, list[str]]:
    """Those `inside` that have no gaps, and a note on any others."""
    gaps = {name: rows & inside for name, rows in gaps.items() if rows[inside].any()}
    used, places = inside & ~frames.in_any(gaps, len(index)), frames.describe_gaps(gaps, index)
    if gaps and missing == "raise":
        raise ValueError(f"the data has gaps: {places}; fill them, or pass missing='drop'")
    if not used.any():
        raise ValueError(
            f"the data has no complete rows: {places}" if gaps else "the data has no rows"
        )
    if not gaps:
        return used, []
    dropped = index[inside & ~used]
    causes = ", ".join(f"{rows.sum():,} in {name!r}" for name, rows in gaps.items())
    return used, [
        f"dropped for gaps: {counted(len(dropped), 'row')}, {listing(dropped, 8)}; {causes}"
    ]


def _read_weights(columns: Arrays, roles: Roles, used: Array, index: pd.Index) -> Array | None:
    """The product of repeats and survey weights."""
    product = None
    for role in ("weights", "survey_weights"):
        if (name := getattr(roles, role)) is not None:
            values = numbers(pd.Series(columns[name][used], index[used], name=name), role)
            if (values < 0).any():
                row = show(index[used][(values < 0).argmax()])
                raise ValueError(f"{role}={name!r} is negative in row {row}; 0 ignores a row")
            product = values if product is None else product * values
    if product is not None:
        check_total_weight(product.sum())
    return product


def _check_repeats(sample: Sample) -> None:
    """Refuses whole weights that would count as repeats, but look like a survey's."""
    name, target = sample.roles.weights, sample.response.target
    if name is None or sample.options["covariance"] == "model" or not sample.request.is_plain:
        return
    others = [each for each in sample.columns if each not in (*sample.response.columns, name)]
    labels = target if target.ndim == 1 else None
    if look_like_a_surveys(sample.copies, labels, lambda: group_codes(sample.frame, others)):
        raise ValueError(
            f"weights={name!r} holds large whole numbers. As repeats they make "
            f"{sample.copies.sum():,.0f} independent rows, and far too small errors if they are a "
            f"survey's weights. Pass survey_weights={name!r} instead, or add "
            "covariance='model' if each row was seen that often"
        )


def _check_far_values(name: str, values: Array, index: pd.Index) -> None:
    with np.errstate(all="ignore"):
        scale = 1 / values.std(keepdims=True)
    if 0 < scale[0] < np.inf and (
        found := find_stray(LocalRows(Block(values[:, None], values)), scale)
    ):
        where = f"the column {name!r}, in row {show(index[found[0]])},"
        raise far_value(where, found[2], f"transform the column, or write I({name}) to confirm")


def _wording(formula: str, options: dict[str, Any]) -> str:
    parts = [" ".join(formula.split())]
    parts += [f"{name} {options[name]}" for name in ("scale", "nominal", "offset") if options[name]]
    if isinstance(options["subset"], str):
        parts.append(f"subset {options['subset']}")
    if options["thresholds"] != "flexible":
        parts.append(f"{options['thresholds']} thresholds")
    if options["penalty"]:
        parts.append("Firth's penalty")
    return ", ".join(parts)


def _check_combination(random: bool, roles: Roles, options: dict[str, Any]) -> None:
    covariance = options["covariance"]
    designed = bool(roles.clusters) or roles.is_survey
    if covariance == "model" and designed:
        raise ValueError(
            "covariance='model' ignores clusters, strata and survey weights; use 'auto'"
        )
    if random and (designed or covariance not in ("auto", "model")):
        raise ValueError(
            "random effects have model-based errors only; leave out clusters, strata, "
            "survey_weights and covariance, or else the random terms"
        )
    if random and options["latent_noise"]:
        raise ValueError(
            "latent_noise cannot go with random effects; leave it out, and for noise on each row "
            "add a column that numbers the rows and the term (1 | that column)"
        )
    if roles.is_survey and roles.clusters[1:]:
        raise ValueError("a survey takes one column of clusters: its primary sampling units")
    if options["quadrature"] not in ("auto", 1) and not random:
        raise ValueError("quadrature needs a random term, such as (1 | group); leave it at 'auto'")
    is_cumulative = options["structure"] == "cumulative"
    scatter = {
        "family='dirichlet'": options["family"] == "dirichlet",
        "latent_noise": options["latent_noise"],
    }
    if not is_cumulative:
        _refuse_with(f"structure={options['structure']!r}", scatter)
    if options["penalty"]:
        # The information in a cumulative class's width grows without bound as that closes.
        nominal = "nominal=, unless structure='sequential' or 'adjacent'"
        others = {"random effects": random, "scale=": options["scale"]}
        others[nominal] = options["nominal"] and is_cumulative
        _refuse_with("penalty='firth'", scatter | others)


def _refuse_with(option: str, others: dict[str, Any]) -> None:
    for name, is_given in others.items():
        if is_given:
            raise ValueError(f"{option} cannot go with {name}; leave out one of the two")
