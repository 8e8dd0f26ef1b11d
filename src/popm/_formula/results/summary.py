"""The summary of a fit: what was fitted to which rows, the estimates, and what to be wary of."""

from dataclasses import dataclass
from html import escape
from textwrap import wrap
from typing import Any

import numpy as np
import pandas as pd

from ..._data.messages import listing
from ..._typing import Array
from ...inference._report import Report
from ..fitted import Fitted
from ..sample.response import Response

_TITLES = {
    "location": "Location",
    "scale": "Scale (log of the latent spread)",
    "nominal": "Nominal (added to a threshold)",
    "by threshold": "Nominal, for each threshold",
    "thresholds": "Thresholds",
}
_HEADERS = {"or_lower": "OR lower", "or_upper": "OR upper"}
# Of a term with more columns than this, only the first few are printed.
_LONG_TERM, _FIRST_FEW = 50, 5
_MANY_CLASSES = 15


@dataclass(frozen=True, repr=False, eq=False)
class _Section(Report):
    title: str
    frame: pd.DataFrame
    notes: tuple[str, ...] = ()

    def _heading(self) -> list[str]:
        return [self.title]

    def _table(self) -> tuple[list[str], dict[str, Array]]:
        names = [
            " ".join(map(str, key)) if type(key) is tuple else str(key) for key in self.frame.index
        ]
        columns = self.frame.rename(columns=_HEADERS).items()
        return names, {str(name): values.to_numpy(float) for name, values in columns}


@dataclass(frozen=True, repr=False, eq=False)
class FitSummary:
    """It prints as text, shows as HTML in a notebook, and has `to_frame` and `to_html`."""

    heading: tuple[str, ...]
    tables: dict[str, pd.DataFrame]
    notes: tuple[str, ...]
    _unprinted: frozenset[str]

    def to_frame(self) -> pd.DataFrame:
        """All estimates, indexed by name. The column `part` says where each belongs."""
        parts = [frame.assign(part=part) for part, frame in self.tables.items()]
        frame = pd.concat([part.set_axis(part.index.to_flat_index()) for part in parts])
        return frame[[*frame.columns.drop("part"), "part"]].rename_axis("term")

    def _blocks(self) -> list[_Section]:
        last = list(self.tables)[-1]
        blocks = []
        for part, frame in self.tables.items():
            shown = frame[[name not in self._unprinted for name in frame.index]]
            title = _TITLES.get(part, part)
            if len(shown) < len(frame):
                title += f" ({len(shown):,} of {len(frame):,} rows; to_frame() has all)"
            blocks.append(_Section(title, shown, self.notes if part == last else ()))
        return blocks

    def __repr__(self) -> str:
        heading = [line for text in self.heading for line in wrap(text, 96, subsequent_indent="  ")]
        blocks = [repr(block).replace("\n\n", "\n", 1) for block in self._blocks()]
        return "\n\n".join(["\n".join(heading), *blocks])

    def to_html(self) -> str:
        """The heading, the tables and the notes as a piece of HTML."""
        blocks = "\n".join(block.to_html() for block in self._blocks())
        return f"<div><p>{'<br>'.join(map(escape, self.heading))}</p>\n{blocks}</div>"

    def _repr_html_(self) -> str:
        return self.to_html()


def summarise(fit: Any, level: float) -> FitSummary:
    fitted, extension = fit._fitted, fit._extension
    errors, link, family = fitted.errors, fitted.likelihood.link, fitted.likelihood.family
    response, tables = fitted.sample.response, dict[str, pd.DataFrame]()
    for part, (values, se) in {
        "location": (fit.coef, fit.coef_se),
        "scale": (fit.scale.add_prefix("scale."), fit.scale_se.add_prefix("scale.")),
        "nominal": (fit.nominal, fit.nominal_se),
        "thresholds": (
            fit.parameters[: len(fitted.design.basis_names)],
            fit.parameter_se[: len(fitted.design.basis_names)],
        ),
    }.items():
        if len(values) and not (response.continuous and part == "thresholds" and tables):
            tables[part] = _estimates(fitted, values, se, level, part)
            if part == "nominal" and not fitted.model.has_free_thresholds:
                tables["by threshold"] = _by_threshold(fit, level)
    tables |= dict(extension.blocks(fit))
    reference = "" if np.isinf(errors.df) else f"; t with {errors.df:,.0f} degrees of freedom"
    if errors.doubts is not None:
        reference = "; t with degrees of freedom that allow for few groups"
    # Weights that are no repeats, and shares, make a loss that is no sample's likelihood.
    sample = fitted.sample
    pseudo = sample.sampling.roles.is_survey or not sample.sampling.repeats
    pseudo |= sample.response.kind == "shares" and fitted.likelihood.family.name == "multinomial"
    figures = "Pseudo log" if pseudo else "Log"
    figures += f" likelihood {fit.log_likelihood:.3f}, AIC {fit.aic:.2f}, BIC {fit.bic:.2f}"
    if not fitted.sample.response.one_vote_a_row and np.isfinite(fit.dispersion):
        figures += f", dispersion {fit.dispersion:.3g}"
    title = f"{family.structure.capitalize()} {link} model"
    title += f", {extension.title}" if extension.title else ""
    heading = [
        f"{title}: {fit.formula}",
        _classes(response),
        f"Rows: {_counting(fitted)}",
        f"Errors: {errors.wording}{reference}",
        f"{figures}. Intervals: {100 * level:g}%",
    ]
    if any("odds_ratio" in table for table in tables.values()):
        heading.append(f"Odds: of {family.odds}")
    notes = *fit._notes, *extension.notes
    return FitSummary(tuple(heading), tables, notes, _unprinted(fitted))


def _by_threshold(fit: Any, level: float) -> pd.DataFrame:
    """The nominal effects that symmetric or equidistant thresholds imply."""
    fitted, names = fit._fitted, fit._fitted.design.nominal.names
    basis = fitted.model.basis
    slopes = np.kron(np.eye(len(names) + 1)[1:], basis)
    slopes = np.pad(slopes, ((0, 0), (0, len(fitted.point) - slopes.shape[1])))
    slopes = slopes @ fitted.reported(np.eye(len(fitted.point)))
    index = [f"{cut}.{name}" for name in names for cut in fit.thresholds.index]
    values, se = slopes @ fitted.point, fitted.standard_errors(slopes)
    values = np.where(np.isnan(se) & fitted.infinite.any(), np.copysign(np.inf, values), values)
    reach = fitted.quantile(level, slopes) * se
    columns = {"estimate": values, "se": se, "lower": values - reach, "upper": values + reach}
    return _with_odds(fitted, pd.DataFrame(columns, index), -1)


def _with_odds(fitted: Fitted, table: pd.DataFrame, sense: int) -> pd.DataFrame:
    """A nominal effect is added to a threshold, so its `sense` is against a location effect's."""
    # With a scale effect, an odds ratio would hold only where the scale is 1.
    if fitted.likelihood.link == "logit" and not fitted.design.scale.names:
        logs = table[["estimate", *["lower", "upper"][::sense]]].to_numpy()
        with np.errstate(over="ignore"):
            table[["odds_ratio", "or_lower", "or_upper"]] = np.exp(sense * logs)
    return table


def _classes(response: Response) -> str:
    classes = response.classes
    if response.continuous:
        return f"Response: {len(classes):,} distinct values, from {classes[0]:g} to {classes[-1]:g}"
    names = list(map(str, classes.tolist()))
    if len(names) > _MANY_CLASSES:
        names = [*names[:3], "...", f"{names[-1]} ({len(names)} in all)"]
    return f"Classes: {' < '.join(names)}"


def _unprinted(fitted: Fitted) -> frozenset[str]:
    names = pd.Series(fitted.design.names)
    terms = names.groupby(np.array(fitted.design.labels))
    return frozenset(
        names[(terms.transform("size") > _LONG_TERM) & (terms.cumcount() >= _FIRST_FEW)]
    )


def _estimates(
    fitted: Fitted, values: pd.Series, se: pd.Series, level: float, part: str
) -> pd.DataFrame:
    slopes = fitted.parameter_slopes()
    if slopes is not None:
        slopes = slopes[pd.Index(fitted.design.names).get_indexer_for(values.index)]
    reach = fitted.quantile(level, slopes) * se.to_numpy()
    table = pd.DataFrame(
        {"estimate": values, "se": se.to_numpy(), "lower": values - reach, "upper": values + reach}
    )
    if part != "thresholds":
        statistic = table["estimate"] / table["se"]
        table["z" if np.isinf(fitted.errors.df) and slopes is None else "t"] = statistic
        if slopes is not None:
            table["df"] = fitted.degrees(slopes)
        table["p"] = fitted.p_value(statistic.to_numpy(), slopes)
    if part == "location" or (part == "nominal" and fitted.model.has_free_thresholds):
        return _with_odds(fitted, table, 1 if part == "location" else -1)
    return table


def _counting(fitted: Fitted) -> str:
    sample = fitted.sample
    response, roles = sample.response, sample.sampling.roles
    rows = counted(len(sample.index), "row")
    votes = f"{rows} of counts, with {response.totals.sum():,.10g} votes"
    wording = {
        "labels": counted(len(sample.index), "value" if response.continuous else "label"),
        "counts": votes + " that each count" * (fitted.likelihood.family.name == "multinomial"),
        "shares": f"{rows} of shares, each counted once",
    }
    text = wording[response.kind]
    if roles.weights is not None:
        how = "repeated" if sample.sampling.repeats else "weighted"
        text += f", {how} by {roles.weights!r} to a total of {sample.sizes.sum():,.10g}"
    if roles.survey_weights is not None:
        text += f", with the survey weights {roles.survey_weights!r} scaled to a mean of 1"
    return text


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * int(count != 1)


def aliasing_notes(fitted: Fitted) -> list[str]:
    return [
        f"the {name} columns {listing(part.aliased)} are constant or aliased, and were dropped"
        for name, part in fitted.design.parts.items()
        if part.aliased
    ]
