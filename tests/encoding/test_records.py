"""Records, as a web service has them, give what a frame gives."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from support import assert_close

import popm
from popm._predictors.kernel import InputMap, Kernel
from popm._predictors.latent import KernelLatent


def orders(rows=200):
    rng = np.random.default_rng(0)
    price, shop = rng.normal(size=rows).round(3), rng.integers(15, size=rows)
    when = pd.Timestamp("2024") + pd.to_timedelta(rng.integers(10**7, size=rows), "s")
    columns = {
        "price": np.where(shop == 3, np.nan, price),
        "shop_id": 100 + shop,
        "gift": price > 1,
        "size": pd.Categorical.from_codes(shop % 4 - 1, ["S", "M", "L"], ordered=True),
        "colour": np.take(["red", "blue", None], shop % 3),
        "day": when.floor("D"),
        "sent": when.tz_localize("UTC").tz_convert("Europe/Paris"),
        "wait": pd.to_timedelta(shop * 1000, "s"),
    }
    return pd.DataFrame(columns), np.digitize(price + shop / 3 + rng.logistic(size=rows), [1, 3])


X, Y = orders()
RECORDS = json.loads(X.to_json(orient="records", date_format="iso"))


@pytest.fixture(scope="module")
def encoder():
    return popm.FrameEncoder().fit(X, Y)


@pytest.mark.parametrize(
    "given",
    [
        RECORDS,
        [{name: cell for name, cell in record.items() if cell is not None} for record in RECORDS],
        {name: [record[name] for record in RECORDS] for name in X},
        json.loads(X.to_json(date_format="iso")),
        X.to_dict("records"),
        X.to_dict("series"),
        pl.from_pandas(X).to_dict(),
    ],
)
def test_each_form_gives_the_frames_result(encoder, given):
    assert_array_equal(encoder.transform(given), encoder.transform(X))


def test_one_record_and_a_frame_of_one_row_give_their_row(encoder):
    for row, expected in enumerate(encoder.transform(X)[:20]):
        for given in (RECORDS[row] | {"tags": ["a"]}, [RECORDS[row]], X.iloc[[row]]):
            assert_array_equal(encoder.transform(given), [expected])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"price": 1.0}, r"lacks the columns \['shop_id'"),
        (RECORDS[0] | {"price": "cheap"}, "'price' is taken as numbers, but has 'cheap'"),
        (RECORDS[0] | {"price": [1, 2]}, "'price' holds lists"),
        (RECORDS[0] | {"day": 1704067200000}, "'day' is taken as dates"),
        ([RECORDS[0], 3], "has 3 in row 1"),
        ({"price": [1], "gift": [True, False]}, "differ in length"),
    ],
)
def test_a_bad_record_is_refused_by_name(encoder, given, message):
    with pytest.raises((ValueError, TypeError), match=message):
        encoder.transform(given)


def test_models_of_numbers_take_records_too():
    numbers = X[["price", "shop_id"]].fillna(0)
    model, records = (
        popm.ProportionalOdds().fit(numbers, Y),
        numbers.iloc[:, ::-1].to_dict("records"),
    )
    assert_close(model.predict(records), model.predict(numbers), 1e-14)
    assert_close(model.predict(records[0]), model.predict(numbers[:1]), 1e-14)
    with pytest.raises(ValueError, match="price"):
        model.predict(records[0] | {"price": None})


def test_one_row_passes_through_a_kernel_and_its_broken_lines_as_many_do():
    rng = np.random.default_rng(0)
    knots = np.sort(rng.integers(-3, 4, (20, 2, 6)).astype(float))
    rows = np.vstack([rng.normal(0, 3, (10, 20)), rng.integers(-3, 4, (10, 20))])
    for lines in (knots, None):
        inputs = InputMap(np.ones(20), np.full(20, 0.5), None, lines)
        latent = KernelLatent(Kernel("rbf", 0.01), inputs, *rng.normal(size=(2, 20, 20)))
        assert_close(np.hstack([latent(row[None]) for row in rows]), latent(rows), 1e-12)
        assert_array_equal(pickle.loads(pickle.dumps(latent))(rows[:1]), latent(rows[:1]))
