"""`subset=` fits some rows, and keeps the others in a survey's design."""

import pickle

import numpy as np
import polars as pl
import pytest
from formula_support import assert_same_fit, simulated
from support import assert_close

from popm import clm

TABLE = simulated().assign(old=lambda t: t.z > 2.5, unit=lambda t: t.index % 100)
SURVEY = {"survey_weights": "k", "clusters": "unit"}


@pytest.mark.parametrize("subset", ["old", "z > 2.5", "!(z <= 2.5) & g != 'd'", TABLE.old])
def test_a_domain_is_the_other_rows_with_no_weight(subset):
    gappy = TABLE.assign(x=TABLE.x.where(TABLE.old), y=TABLE.y.where(TABLE.old, 99))
    fit = pickle.loads(pickle.dumps(clm("y ~ x", gappy, subset=subset, **SURVEY)))
    assert_same_fit(fit, clm("y ~ x", TABLE.assign(k=TABLE.k * TABLE.old), **SURVEY))
    assert fit.predict().index.equals(TABLE.index[TABLE.old])
    assert f"outside the subset: {(~TABLE.old).sum()} rows" in repr(fit)


def test_outside_a_survey_it_is_the_fit_of_those_rows():
    expected = clm("y ~ x + g", TABLE[TABLE.old])
    table = pl.from_pandas(TABLE[["y", "x", "g", "old"]])
    assert_same_fit(clm("y ~ .", table, subset="old"), expected)
    blank = TABLE.reindex([-1, *TABLE.index])
    assert_close(clm("y ~ x + g", blank, subset=(blank.z > 2.5).tolist()).coef, expected.coef)


@pytest.mark.parametrize(
    ("subset", "message"),
    [
        ("k", "True or False for each row.*other values"),
        ("g", "True or False for each row.*other values"),
        ("gappy > 0", "'gappy' has 1"),
        ("z > 9", "no rows"),
        ("age > 9", "no column 'age'"),
        (np.arange(300), "300 values"),
        (TABLE.old[::-1], "another index"),
    ],
)
def test_a_subset_that_is_unclear_is_refused(subset, message):
    with pytest.raises(ValueError, match=message):
        clm("y ~ x", TABLE.assign(gappy=TABLE.x.mask(TABLE.index == 4)), subset=subset)
