"""Rows that are empty in both X and Y, as a spreadsheet leaves them, are no rows."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import assert_close, labelled, problem, refused, shares_of

from popm import AutoMembership, FrameEncoder, ProportionalOdds
from popm.targets import from_long

X, RANKS = labelled(30)
SHARES = problem(30)[1]
CLEAN = pd.DataFrame(np.c_[X, RANKS, SHARES, np.arange(30) % 3 + 1], columns=list("abcy123w"))
SHEET = CLEAN.reindex([-1, *range(9), -2, -3, *range(9, 30), -4]).reset_index(drop=True)
XS, YS = list("abc"), list("123")


def test_every_estimator_skips_them(estimator):
    expected = shares_of(estimator.fit(CLEAN[XS], CLEAN.y, CLEAN.w), CLEAN[XS])
    assert_close(shares_of(estimator.fit(SHEET[XS], SHEET.y, SHEET.w), CLEAN[XS]), expected)
    assert_close(estimator.score(SHEET[XS], SHEET.y), estimator.score(CLEAN[XS], CLEAN.y))


@pytest.mark.parametrize(
    "form",
    [np.asarray, lambda t: t.to_numpy().tolist(), pl.from_pandas, lambda t: dd.from_pandas(t, 3)],
)
def test_in_any_container(form):
    found = ProportionalOdds().fit(form(SHEET[XS]), y=form(SHEET[YS]))
    assert_close(found.coef_, ProportionalOdds().fit(X, SHARES).coef_)


def test_beside_text_and_groups():
    def arguments(table):
        return table[XS].assign(arm=table.w.map({1: "p", 2: "q", 3: "r"}).fillna(" ")), table[YS]

    model, frame = AutoMembership(cv=2, random_state=0), arguments(CLEAN)[0]
    expected = model.fit(*arguments(CLEAN), groups=CLEAN.a).predict(frame)
    assert_close(model.fit(*arguments(SHEET), groups=SHEET.a).predict(frame), expected)
    lazy = (dd.from_pandas(table, 2) for table in (*arguments(SHEET), SHEET.a))
    assert_close(model.fit(next(lazy), next(lazy), groups=next(lazy)).predict(frame), expected)
    encoded, blank = FrameEncoder().fit_transform(*arguments(SHEET)), SHEET.y.isna()
    assert_close(encoded[~blank], FrameEncoder().fit_transform(*arguments(CLEAN)))
    assert np.isnan(encoded[blank]).all()
    assert from_long(SHEET, item="w", label="y").totals.tolist() == [10, 10, 10]


def test_a_row_with_only_its_target_missing_is_still_refused():
    with refused("missing .NaN. label in row 4"):
        ProportionalOdds().fit(SHEET[XS], SHEET.y.mask(SHEET.index == 5))
