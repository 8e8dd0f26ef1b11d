"""Reads the arguments of `clm`, and refuses what may be misread.

A stored result does not pass through here again, so it opens even if its input is now refused.
"""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from .._data.messages import listing, show
from .._data.rows import Block, LocalRows
from .._penalised.designs.outliers import far_value, find_stray
from .._typing import Array, Table
from .language.design import Formulas
from .language.text import ModelTerm, columns_in, parse, right_side, sides
from .mixed.syntax import Written, split_random
from .results.extensions.dirichlet import check_scatter
from .results.summary import counted
from .sample.frame import (
    Formats,
    column_names,
    describe_gaps,
    find_gaps,
    keep_rows,
    open_table,
    read_frame,
    without_blank_rows,
)
from .sample.response import Response, check_gaps, read_continuous, read_response
from .sample.sampling import Roles, check_repeats, read_weights
from .sample.subset import rows_inside, subset_terms

# Functions of a bare column that a far value spoils as it does the column itself.
_KEEPS_FAR_VALUES = re.compile(
    r"(poly|[bn]s|cr|scale|center|standardize)\((`[^`]+`|(?!\d)[\w.]+)[,)]"
)
_WANTS_TEXT = re.compile(r"""['"]|\.(str\b|astype|to_(numeric|datetime|timedelta))""")


@dataclass(frozen=True, eq=False)
class Call:
    """All that a fit depends on. A pickle stores each field, which must hold no class of popm's.

    `frame` has the rows that are fitted, and `index` their labels. `population` has the columns of
    the sampling design for all rows, of which `used` marks the fitted ones.
    """

    wording: str
    options: dict[str, Any]
    formulas: Formulas
    random: list[Written]
    response: Response
    frame: pd.DataFrame
    index: pd.Index
    population: pd.DataFrame
    used: Array
    dropped: pd.Index
    notes: tuple[str, ...] = ()
    formats: Formats = field(default_factory=dict)


def roles_of(options: dict[str, Any]) -> Roles:
    clusters = options["clusters"]
    grouped = (clusters,) if isinstance(clusters, str) else tuple(clusters or ())
    return Roles(options["weights"], options["survey_weights"], options["strata"], grouped)


def read_call(formula: str, data: Table, options: dict[str, Any]) -> Call:
    roles, table = roles_of(options), open_table(data)
    left, right = sides(formula)
    names = tuple(column_names(table))
    right, random = split_random(right, names)
    _check_combination(bool(random), roles, options)
    reserved = [*left, *roles.columns, *filter(None, [options["offset"]])]
    reserved += [name for term in random for name in term.group]
    subset, condition = options["subset"], subset_terms(options["subset"], names)
    reserved += [subset] if condition and subset in names else []
    dot = tuple(name for name in names if name not in reserved)
    texts = right, *(right_side(options[part], part) for part in ("scale", "nominal"))
    formulas = Formulas(*(list(parse(text, names, dot)) for text in texts))
    terms = [term for part in formulas for term in part]
    read = [*columns_in(terms), *(name for term in random for name in term.columns)]
    if both := [name for name in read if name in left]:
        raise ValueError(f"the column {both[0]!r} is on both sides of the model; take it off one")

    labels = [*roles.clusters, roles.strata, *(name for term in random for name in term.group)]
    every = [*terms, *(each for term in random for each in term.effects)]
    kinds = (
        columns_in(every),
        labels + _read_as_text(every + condition),
        left if len(left) == 1 else [],
    )
    whole, formats = read_frame(table, [*reserved, *read, *columns_in(condition)], *kinds)
    inside = None if subset is None else rows_inside(subset, condition, whole, table)
    whole = without_blank_rows(whole, table)
    if len(left) == 1:
        check_gaps(whole[left[0]], options["classes"])
    used, dropped, notes = _usable_rows(
        whole if inside is None else whole[inside], left, roles, options["missing"]
    )
    if inside is not None:
        notes.insert(0, f"outside the subset: {counted((~inside).sum(), 'row')}")
        inside[inside] = used
        used = inside
    frame, complete = keep_rows(whole, used, left), bool(used.all())
    index = whole.index if complete else whole.index[used]
    for factor in dict.fromkeys(factor for term in terms for factor in term.factors):
        if factor.is_column or (factor.columns and _KEEPS_FAR_VALUES.match(factor.label)):
            _check_far_values(frame[factor.columns[0]], index)
    weights, structured = read_weights(frame, roles), options["thresholds"] != "flexible"
    response = None
    if len(left) == 1 and options["classes"] is None and not options["counts"]:
        response = read_continuous(frame[left[0]], _bar_to_profiling(bool(random), options))
    if response and options["penalty"]:
        raise ValueError(
            "penalty='firth' cannot go with a continuous response, whose many thresholds would "
            "shrink the slopes too; cut the response into classes"
        )
    response = response or read_response(
        frame, left, options["classes"], options["counts"], weights, structured, complete
    )
    if options["covariance"] != "model":
        check_repeats(frame, left, response.target, roles)
    check_scatter(response, options["family"] == "dirichlet", options["latent_noise"])
    population = frame if complete else whole[list(dict.fromkeys(roles.columns))].copy()
    rows = frame, index, population, used, dropped, tuple(notes), formats
    return Call(_wording(formula, options), options, formulas, random, response, *rows)


def _bar_to_profiling(random: bool, options: dict[str, Any]) -> str | None:
    """An option under which the thresholds' information is not tridiagonal."""
    plain = {"scale": None, "nominal": None, "thresholds": "flexible", "structure": "cumulative"}
    for name, value in plain.items():
        if options[name] != value:
            return f"{name}={options[name]!r}"
    return "random effects" if random else None


def _read_as_text(terms: list[ModelTerm]) -> list[str]:
    """The columns that a term marks as levels, compares with text or converts by itself."""
    factors = (factor for term in terms for factor in term.factors)
    marked = (f for f in factors if f.marks_column or _WANTS_TEXT.search(f.code))
    return [name for factor in marked for name in factor.columns]


def _check_far_values(column: pd.Series, index: pd.Index) -> None:
    if column.dtype.kind not in "if":
        return
    name, values = column.name, column.to_numpy(float)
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
    structure, penalty = (f"{name}={options[name]!r}" for name in ("structure", "penalty"))
    scatter = {
        "family='dirichlet'": options["family"] == "dirichlet",
        "latent_noise": options["latent_noise"],
    }
    if options["structure"] != "cumulative":
        _refuse_with(structure, scatter)
    if options["penalty"]:
        _refuse_with(penalty, scatter | {"random effects": random, "scale=": options["scale"]})
        # The information in a cumulative class's width grows without bound as that closes.
        nominal = "nominal=, unless structure='sequential' or 'adjacent'"
        _refuse_with(
            penalty, {nominal: options["nominal"] and options["structure"] == "cumulative"}
        )
    if options["quadrature"] not in ("auto", 1) and not random:
        raise ValueError("quadrature needs a random term, such as (1 | group); leave it at 'auto'")


def _refuse_with(option: str, others: dict[str, Any]) -> None:
    for name, is_given in others.items():
        if is_given:
            raise ValueError(f"{option} cannot go with {name}; leave out one of the two")


def _usable_rows(
    whole: pd.DataFrame, left: list[str], roles: Roles, missing: str
) -> tuple[Array, pd.Index, list[str]]:
    """The rows to fit, the labels of those dropped for gaps, and notes on what was left out."""
    gaps, notes = find_gaps(whole), []
    if len(left) > 1 and missing == "drop" and (empty := (whole[left] == 0).all(axis=1)).any():
        gaps[" + ".join(left)] = empty.to_numpy()
    if gaps and missing == "raise":
        raise ValueError(
            f"the data has gaps: {describe_gaps(gaps, whole.index)}; fill them, or pass "
            "missing='drop'"
        )
    used = ~np.any([np.zeros(len(whole), dtype=bool), *gaps.values()], axis=0)
    dropped = whole.index[~used]
    if not used.any():
        cause = f"complete rows: {describe_gaps(gaps, whole.index)}" if gaps else "rows"
        raise ValueError(f"the data has no {cause}")
    if gaps:
        notes.append(
            f"dropped for gaps: {counted(len(dropped), 'row')}, {listing(dropped, 8)}; "
            + ", ".join(f"{rows.sum():,} in {name!r}" for name, rows in gaps.items())
        )
    weights = read_weights(whole[used] if gaps else whole, roles)
    if weights is not None and not weights.all():
        used[used] = weights > 0
        notes.append(f"left out for a weight of 0: {counted((weights == 0).sum(), 'row')}")
    return used, dropped, notes
