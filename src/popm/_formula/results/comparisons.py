"""Tests that compare fits, with a row for each term or model."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from ..._data import warn
from ..._data.messages import listing
from ..._mle.comparisons.nesting import is_nested
from ..._mle.comparisons.ratio import (
    SimulatedTest,
    Test,
    compare,
    have_nested_terms,
    on_common_ground,
)
from ..._mle.firth import Firth
from ..fitted import Fitted
from ..language.design import Formulas
from ..language.text import ModelTerm, label
from .estimates import Estimates


def drop1(self: Estimates) -> pd.DataFrame:
    """Test each term that no interaction contains, by fitting the model without it.

    The test is the likelihood ratio if the errors are model-based, and otherwise Rao and
    Scott's F, which allows for clusters, weights and extra spread.

    Returns
    -------
    DataFrame
        A row a term: df, the log_likelihood and aic without it, statistic and p.
    """
    fitted, rests = self._fitted, droppable(self._fitted.design.formulas)
    with self._working():
        rows = {name: _tested(fitted.variant(rest), fitted) for name, rest in rests.items()}
        for name, smaller in fitted.reductions().items():
            rows[name] = _tested(on_common_ground([smaller, fitted])[0], fitted)
    return _table(rows, fitted)


def null_test(self: Estimates) -> pd.DataFrame:
    """Test all terms together, against the thresholds and any random effects. See `drop1`."""
    with self._working():
        null = self._fitted.variant(Formulas([], [], []))
        return _table({"all terms": _tested(null, self._fitted)}, self._fitted)


def nominal_test(self: Estimates) -> pd.DataFrame:
    """Test for each term whether one effect serves all thresholds. See `drop1`."""
    if len(self._fitted.sample.response.present) < 3:
        raise ValueError("the response has only two classes, so there are no slopes to compare")
    with self._working():
        return _add_terms(self._fitted, "nominal")


def scale_test(self: Estimates) -> pd.DataFrame:
    """Test for each term whether it changes the latent spread. See `drop1`."""
    with self._working():
        return _add_terms(self._fitted, "scale")


def anova(*fits: Estimates) -> pd.DataFrame:
    """Test nested models of the same rows, each against the next smaller.

    Parameters
    ----------
    *fits : results of `clm`
        Two or more, in any order. The largest one's errors choose the test: the likelihood ratio
        if they are model-based, and otherwise Rao and Scott's F.

    Returns
    -------
    DataFrame
        A row a model, with the columns parameters, df, log_likelihood, aic, statistic and p.

    Examples
    --------
    >>> import popm
    >>> wine = popm.datasets.load_wine(as_frame=True).frame
    >>> small, large = (popm.clm(f"rating ~ {terms}", wine) for terms in ("temp", "temp + contact"))
    >>> popm.anova(small, large)["p"].round(4).tolist()
    [nan, 0.0009]
    """
    if len(fits) < 2 or not all(isinstance(fit, Estimates) for fit in fits):
        raise TypeError("anova compares two or more results of clm; for one, use fit.drop1()")
    ordered = sorted((fit._fitted for fit in fits), key=lambda fitted: len(fitted.point))
    with fits[0]._working():
        for small, large in pairwise(ordered):
            _require_nested(small, large)
        reference, models = ordered[-1], on_common_ground(ordered)
        for at, model in enumerate(models):
            if constant := reference.likelihood.nest(model.likelihood):
                optimum = model.optimum._replace(loss=model.optimum.loss + constant)
                models[at] = replace(model, optimum=optimum)
        rows = {models[0].sample.wording: (models[0], Test(0, np.nan, np.nan))}
        for place, (small, large) in enumerate(pairwise(models), start=2):
            name = large.sample.wording
            test = compare(small, large, reference.errors.kind != "model")
            rows[f"{name} ({place})" if name in rows else name] = large, test
    table = _table(rows, reference).rename_axis("model")
    table.insert(0, "parameters", [model.parameter_count for model in models])
    return table


def _tested(smaller: Fitted, fitted: Fitted) -> tuple[Fitted, Test]:
    return smaller, compare(smaller, fitted, fitted.errors.kind != "model")


def _table(rows: dict[str, tuple[Fitted, Test]], reference: Fitted) -> pd.DataFrame:
    """`reference` is the user's own fit, whose errors chose the test that names the columns."""
    records = [(test.df, fit.log_likelihood, fit.aic, *test[1:]) for fit, test in rows.values()]
    name = "likelihood ratio" if reference.errors.kind == "model" else "Rao-Scott F"
    columns = pd.Index(["df", "log_likelihood", "aic", "statistic", "p"], name=name)
    frame = pd.DataFrame(records, pd.Index(list(rows), name="term"), columns)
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


def _add_terms(fitted: Fitted, part: str) -> pd.DataFrame:
    """Give each term a `part` effect in turn, and then for nominal effects all at once."""
    if fitted.sample.response.profiled:
        raise ValueError(
            f"{part} effects cannot be tested on so many distinct values; look at fit.residuals(), "
            "or cut the response into classes"
        )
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
        return larger, compare(fitted, larger, fitted.errors.kind != "model")

    rows = {label(term): tested([term]) for term in added}
    if part == "nominal" and added:
        rows["(overall)"] = tested(added) if len(added) > 1 else rows[label(added[0])]
    return _table(rows, fitted)


def _require_nested(small: Fitted, large: Fitted) -> None:
    one, other = small.sample, large.sample
    same_target = np.array_equal(one.response.target, other.response.target)
    if not (same_target and np.array_equal(one.sizes, other.sizes)):
        raise ValueError(
            f"the models were fitted to different responses or weights ({len(one.index):,} and "
            f"{len(other.index):,} rows); drop the rows with gaps first, and fit both to the rest"
        )
    if one.options["penalty"] != other.options["penalty"]:
        raise ValueError("only one of the models has a penalty; give both the same")
    if one.response.profiled != other.response.profiled:
        raise ValueError(
            "only one of the models treats the response as continuous; pass both classes=[...] "
            "with its distinct values"
        )
    if one.roles[1:] != other.roles[1:]:
        raise ValueError("the models have different clusters or strata; give both the same")
    large.likelihood.nest(small.likelihood)  # which refuses families that cannot be compared
    may_nest = small.likelihood.link == large.likelihood.link
    may_nest &= len(small.nuisance) <= len(large.nuisance)
    if not (may_nest and have_nested_terms(small, large) and is_nested(small.model, large.model)):
        raise ValueError(
            f"{one.wording!r} is not a special case of {other.wording!r}, so no test compares "
            "them; compare their aic"
        )
