"""Tables of tests, with a row for each term or model."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from ..._data import warn
from ..._data.messages import listing
from ..._mle.comparisons import ratio
from ..._mle.comparisons.nesting import is_nested
from ..._mle.comparisons.ratio import SimulatedTest, Test
from ..._mle.firth import Firth
from ..._mle.mixed.comparing import have_nested_terms, on_common_ground
from ..fitted import Fitted
from ..language.columns import label
from ..language.design import Formulas
from ..language.text import ModelTerm


def compare(small: Fitted, large: Fitted, reference: Fitted) -> Test:
    """`reference` is the user's own fit, whose kind of errors chooses the test."""
    return ratio.compare(small, large, reference.errors.kind != "model")


def table(rows: dict[str, tuple[Fitted, Test]], reference: Fitted, index: str) -> pd.DataFrame:
    """A row for each other model. The name of the columns says which test it is."""
    records = [
        (
            test.df,
            other.log_likelihood,
            2 * (other.parameter_count - other.log_likelihood),
            *test[1:],
        )
        for other, test in rows.values()
    ]
    name = "likelihood ratio" if reference.errors.kind == "model" else "Rao-Scott F"
    columns = pd.Index(["df", "log_likelihood", "aic", "statistic", "p"], name=name)
    frame = pd.DataFrame(records, pd.Index(list(rows), name=index), columns)
    simulated = [name for name, (_, test) in rows.items() if isinstance(test, SimulatedTest)]
    frame.attrs["simulated"] = simulated
    failed = frame.index[frame["p"].isna() & (frame["df"] > 0)]
    if len(failed):
        frame.loc[failed, ["log_likelihood", "aic", "statistic"]] = np.nan
        warn(
            f"there is no test for {listing(failed)}: a model did not converge, or has no errors; "
            "merge rare levels or classes"
        )
    return frame


def droppable(formulas: Formulas) -> dict[str, Formulas]:
    """Each term that no other contains, by name, with the terms that are left without it."""
    found = {}
    for part, terms in formulas._asdict().items():
        for term in terms:
            contained = any(set(term.factors) < set(other.factors) for other in terms)
            if not contained and not (part == "location" and term in formulas.nominal):
                name = label(term) if part == "location" else f"{part}: {label(term)}"
                found[name] = formulas._replace(**{part: [t for t in terms if t is not term]})
    return found


def drop_terms(fitted: Fitted) -> pd.DataFrame:
    rows = {}
    for name, rest in droppable(fitted.design.formulas).items():
        smaller = fitted.variant(rest)
        rows[name] = smaller, compare(smaller, fitted, fitted)
    for name, smaller in fitted.reductions().items():
        smaller = on_common_ground([smaller, fitted])[0]
        rows[name] = smaller, compare(smaller, fitted, fitted)
    return table(rows, fitted, "term")


def add_terms(fitted: Fitted, part: str) -> pd.DataFrame:
    """Give each term a `part` effect in turn, and then for nominal effects all at once."""
    if fitted.sample.response.profiled:
        raise ValueError(
            f"{part} effects cannot be tested on so many distinct values; look at fit.residuals(), "
            "or cut the response into classes"
        )
    if fitted.sample.response.fitted.sum() < 3 and part == "nominal":
        raise ValueError("the response has only two classes, so there are no slopes to compare")
    formulas = fitted.design.formulas
    present = getattr(formulas, part)
    candidates = formulas.location + (formulas.scale if part == "nominal" else [])
    added = list(dict.fromkeys(term for term in candidates if term not in present))
    if isinstance(fitted.likelihood, Firth):  # which not every larger model can have
        plain = fitted.likelihood.plain()
        fitted = replace(fitted, likelihood=plain, optimum=plain.fit(fitted.model))

    def tested(terms: list[ModelTerm]) -> tuple[Fitted, Test]:
        # Of an interaction, R too tests the whole: its columns and those of its margins.
        larger = fitted.variant(formulas._replace(**{part: [*present, *terms]}))
        return larger, compare(fitted, larger, fitted)

    rows = {label(term): tested([term]) for term in added}
    if part == "nominal" and added:
        rows["(overall)"] = tested(added) if len(added) > 1 else rows[label(added[0])]
    return table(rows, fitted, "term")


def sequence(fits: list[Fitted], names: list[str]) -> pd.DataFrame:
    """Each model against the next smaller one."""
    order = sorted(range(len(fits)), key=lambda at: len(fits[at].point))
    fits, names = [fits[at] for at in order], [names[at] for at in order]
    for at, (small, large) in enumerate(pairwise(fits)):
        _require_same_rows(small, large)
        if not _is_nested(small, large):
            raise ValueError(
                f"{names[at]!r} is not a special case of {names[at + 1]!r}, so no test compares "
                "them; compare their aic"
            )
    reference, fits = fits[-1], on_common_ground(fits)
    for at, fit in enumerate(fits):
        if constant := reference.likelihood.nest(fit.likelihood):
            fits[at] = replace(fit, optimum=fit.optimum._replace(loss=fit.optimum.loss + constant))
    rows = {names[0]: (fits[0], Test(0, np.nan, np.nan))}
    for at, (small, large) in enumerate(pairwise(fits), start=1):
        name = names[at] if names[at] not in rows else f"{names[at]} ({at + 1})"
        rows[name] = large, compare(small, large, reference)
    frame = table(rows, reference, "model")
    frame.insert(0, "parameters", [fit.parameter_count for fit in fits])
    return frame


def _require_same_rows(first: Fitted, second: Fitted) -> None:
    one, other = first.sample, second.sample
    if not (
        np.array_equal(one.response.target, other.response.target)
        and np.array_equal(one.sizes, other.sizes)
    ):
        raise ValueError(
            f"the models were fitted to different responses or weights ({len(one.index):,} and "
            f"{len(other.index):,} rows); drop the rows with gaps first, and fit both to the rest"
        )
    if isinstance(first.likelihood, Firth) != isinstance(second.likelihood, Firth):
        raise ValueError("only one of the models has a penalty; give both the same")
    if one.response.profiled != other.response.profiled:
        raise ValueError(
            "only one of the models treats the response as continuous; pass both classes=[...] "
            "with its distinct values"
        )
    if one.sampling.roles[1:] != other.sampling.roles[1:]:
        raise ValueError("the models have different clusters or strata; give both the same")


def _is_nested(small: Fitted, large: Fitted) -> bool:
    large.likelihood.nest(small.likelihood)
    if small.likelihood.link != large.likelihood.link or len(small.nuisance) > len(large.nuisance):
        return False
    return have_nested_terms(small, large) and is_nested(small.model, large.model)
