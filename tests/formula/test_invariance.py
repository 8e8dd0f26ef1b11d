"""A fit, its predictions and its effects depend on the data, and not on how it is held."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from formula_support import simulated
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_close

from popm import clm

MODELS = st.sampled_from(
    [
        ("y ~ n * g + f:x", {}),
        ("y ~ ns(n, 3) + t + f", {"scale": "~ g", "link": "probit"}),
        ("y ~ log(n) + I(n**3) + g + I(f + t)", {"clusters": "site", "covariance": "robust"}),
        ("y ~ n + I(x > x.median()) + g", {"nominal": "~ f", "weights": "k"}),
    ]
)
SEEDS = st.integers(0, 1000)
QUICK = settings(max_examples=5, deadline=None, derandomize=True)


def table_of(seed):
    table = simulated(250, seed)
    return table.assign(
        n=(20 * table.z).astype(int), f=table.index % 3 == 0, t=table.k % 2, site=table.index % 50
    )


def answers(model, table, new, unit=1):
    formula, options = model
    fit = clm(formula, table, **options)
    slopes = fit.marginal_effects("n", "exceedance")[["estimate", "se"]] * unit
    parts = [
        fit.log_likelihood,
        fit.predict(new, interval=True),
        slopes,
        fit.marginal_effects("f", "expected"),
        fit.win_probability("f"),
        fit.marginal_means("f", "expected"),
    ]
    return np.concatenate([np.ravel(part) for part in parts])


@QUICK
@given(MODELS, SEEDS)
def test_the_order_of_the_rows(model, seed):
    table = table_of(seed)
    shuffled = table.sample(frac=1, random_state=seed)
    assert_close(answers(model, shuffled, table[:4]), answers(model, table, table[:4]), 1e-5)


HOLDERS = [
    lambda table: table.astype({"n": np.int8, "t": np.uint8, "g": "category", "y": float}),
    lambda table: table.astype({"n": np.float32, "t": float, "g": object, "f": object}),
    lambda table: table.convert_dtypes(),
    lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
    lambda table: table.to_dict("list"),
    pl.from_pandas,
    pa.Table.from_pandas,
]


@settings(QUICK, max_examples=8)
@given(MODELS, SEEDS, st.sampled_from(HOLDERS), st.sampled_from(HOLDERS))
def test_types_and_frame_libraries(model, seed, fitted_as, predicted_as):
    table = table_of(seed)
    found = answers(model, fitted_as(table), predicted_as(table[:4]))
    assert_close(found, answers(model, table, table[:4]), 1e-6)


@QUICK
@given(MODELS, SEEDS, st.sampled_from([1e-9, 0.01, 10**6, 10**12]))
def test_a_columns_units(model, seed, unit):
    table = table_of(seed)
    scaled = table.assign(n=table.n * unit, x=table.x / unit)
    assert_close(answers(model, scaled, scaled[:4], unit), answers(model, table, table[:4]), 1e-5)


@QUICK
@given(MODELS, SEEDS, st.lists(st.integers(0, 249), min_size=1, max_size=4))
def test_rows_predicted_alone_or_together(model, seed, rows):
    table = table_of(seed)
    fit = clm(model[0], table, **model[1])
    alone = pd.concat([fit.predict(table.iloc[[row]], interval=True) for row in rows])
    assert_close(alone, fit.predict(interval=True).iloc[rows], 1e-9)
    assert_close(alone, fit.predict(table.iloc[rows], interval=True), 1e-9)
