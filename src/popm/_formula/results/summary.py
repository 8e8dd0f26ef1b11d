"""The summary of a fit: what was fitted to which rows, the estimates, and what to be wary of."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...inference._report import NamedRows, Report
from ..fitted import Fitted
from ..sample.frame import counted
from ..sample.response import Response
from ..sample.sampling import Sample
from .contrasts import linear_errors, of_parameters, with_interval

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
class FitSummary(Report):
    """It prints as text, shows as HTML in a notebook, and has `to_frame` and `to_html`."""

    heading: tuple[str, ...]
    tables: dict[str, pd.DataFrame]
    notes: tuple[str, ...]
    _unprinted: frozenset[str]

    def to_frame(self) -> pd.DataFrame:
        """All estimates, indexed by name. The column `part` says where each belongs."""
        parts = [frame.assign(part=part) for part, frame in self.tables.items()]
        frame = pd.concat(parts)
        return frame[[*frame.columns.drop("part"), "part"]].rename_axis("term")

    def _heading(self) -> list[str]:
        return list(self.heading)

    def _tables(self) -> dict[str, NamedRows]:
        found = {}
        for part, frame in self.tables.items():
            shown = frame[[name not in self._unprinted for name in frame.index]]
            title = _TITLES.get(part, part)
            if len(shown) < len(frame):
                title += f" ({len(shown):,} of {len(frame):,} rows; to_frame() has all)"
            columns = {_HEADERS.get(name, name): x.to_numpy(float) for name, x in shown.items()}
            found[title] = list(map(str, shown.index)), columns
        return found


def summary(self: Any, level: float = 0.95) -> FitSummary:
    """The estimates with errors, intervals and tests, and how the rows were counted.

    Returns
    -------
    Summary
        It prints as text, shows in a notebook, and has ``to_frame()`` and ``to_html()``.
    """
    fitted, parts, sample = self._fitted, self._scatter_parts, self._fitted.sample
    errors, family = fitted.errors, fitted.likelihood.family
    with self._working(level=level):
        tables = _tables(self, level) | dict(part.block() for part in parts)
    reference = "" if np.isinf(errors.df) else f"; t with {errors.df:,.0f} degrees of freedom"
    if errors.doubts is not None:
        reference = "; t with degrees of freedom that allow for few groups"
    # Weights that are no repeats, and shares, make a loss that is no sample's likelihood.
    figures = "Log" if sample.counts_in_full and not sample.has_bare_shares else "Pseudo log"
    figures += f" likelihood {self.log_likelihood:.3f}, AIC {self.aic:.2f}, BIC {self.bic:.2f}"
    if not sample.response.one_vote_a_row and np.isfinite(self.dispersion):
        figures += f", dispersion {self.dispersion:.3g}"
    title = f"{family.structure.capitalize()} {self.link} model"
    title = ", ".join([title, *(part.title for part in reversed(parts))])
    heading = [
        f"{title}: {self.formula}",
        _classes(sample.response),
        f"Rows: {_counting(sample)}",
        f"Errors: {errors.wording}{reference}",
        f"{figures}. Intervals: {100 * level:g}%",
    ]
    if any("odds_ratio" in table for table in tables.values()):
        heading.append(f"Odds: of {family.odds}")
    notes = *self._notes, *(note for part in reversed(parts) for note in part.notes)
    return FitSummary(tuple(heading), tables, notes, _unprinted(fitted))


def _tables(fit: Any, level: float) -> dict[str, pd.DataFrame]:
    fitted, whole, slopes = fit._fitted, of_parameters(fit, level), fit._fitted.parameter_slopes()
    is_normal = np.isinf(fitted.errors.df) and slopes is None
    whole = whole.rename(columns={"statistic": "z" if is_normal else "t"})
    if slopes is not None:
        whole.insert(5, "df", fitted.degrees(slopes))
    tables = {part: whole.iloc[places] for part, places in fitted.design.places.items()}
    thresholds = tables.pop("thresholds")[["estimate", "se", "lower", "upper"]]
    nominal = "nominal" if fitted.model.has_free_thresholds else "by threshold"
    if nominal == "by threshold":
        tables[nominal] = _by_threshold(fit, level)
    # With a scale effect, an odds ratio would hold only where the scale is 1.
    if fit.link == "logit" and not fitted.design.scale.names:
        tables |= {part: with_odds(tables[part], part) for part in ("location", nominal)}
    tables = {part: table for part, table in tables.items() if len(table)}
    if not (fitted.sample.response.continuous and tables):
        tables["thresholds"] = thresholds
    return tables


def _by_threshold(fit: Any, level: float) -> pd.DataFrame:
    """The nominal effects that symmetric or equidistant thresholds imply."""
    fitted, names = fit._fitted, fit._fitted.design.nominal.names
    slopes = fitted.reported(np.eye(len(fitted.point)))[fitted.design.places["nominal"]]
    slopes = np.kron(np.eye(len(names)), fitted.model.basis) @ slopes
    values, se = linear_errors(fitted, slopes @ fitted.point, slopes)
    index = [f"{cut}.{name}" for name in names for cut in fit.thresholds.index]
    return pd.DataFrame(with_interval(values, se, fitted.quantile(level, slopes)), index)


def with_odds(table: pd.DataFrame, part: str) -> pd.DataFrame:
    """A nominal effect is added to a threshold, so its sense is against a location effect's."""
    logs = table[["estimate", "lower", "upper"]].to_numpy()
    with np.errstate(over="ignore"):
        odds, lower, upper = np.exp(logs if part == "location" else -logs[:, [0, 2, 1]]).T
    return table.assign(odds_ratio=odds, or_lower=lower, or_upper=upper)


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


def _counting(sample: Sample) -> str:
    response, roles, rows = sample.response, sample.roles, counted(len(sample.index), "row")
    if response.kind == "labels":
        text = counted(len(sample.index), "value" if response.continuous else "label")
    elif response.kind == "shares":
        text = f"{rows} of shares, each counted once"
    else:
        text = f"{rows} of counts, with {response.totals.sum():,.10g} votes"
        text += " that each count" if sample.options["family"] == "multinomial" else ""
    if roles.weights is not None:
        how = "repeated" if sample.repeats else "weighted"
        text += f", {how} by {roles.weights!r} to a total of {sample.sizes.sum():,.10g}"
    if roles.survey_weights is not None:
        text += f", with the survey weights {roles.survey_weights!r} scaled to a mean of 1"
    return text
