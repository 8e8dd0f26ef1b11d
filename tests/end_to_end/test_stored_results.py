"""A result of clm pickles as plain data, and one from 0.2.0 opens whatever its input was."""

import lzma
import pickle
import pickletools
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import popm

RELEASES = Path(__file__).parents[1] / "fixtures" / "releases"
FORMULAS = runpy.run_path(str(RELEASES / "formulas.py"))
AWKWARD = pickle.loads(lzma.decompress((RELEASES / "0.2.0" / "awkward.xz").read_bytes()))
# These tests fit other models, which today's rules govern.
REFITTED = {"crossing", "domain", "domain_of_rows", "separated", "turned", "uncorrelated"}
REFITTED |= {"cubic", "nominal_and_scale"}


@pytest.mark.filterwarnings("ignore:the thresholds cross")
@pytest.mark.skipif(pd.__version__ < "3", reason="pandas 3 made these pickles")
@pytest.mark.parametrize("name", AWKWARD)
def test_a_result_whose_input_is_now_read_otherwise_opens_as_it_was(name):
    case = AWKWARD[name]
    fit = pickle.loads(pickle.dumps(pickle.loads(case["pickle"])))
    assert list(fit.parameters.index) == case["names"]
    new = FORMULAS["frame_of"](case["new"])
    found = {
        "parameters": fit.parameters,
        "covariance": fit.covariance,
        "log_likelihood": fit.log_likelihood,
        "fitted": fit.predict(kind="expected")[:8],
        "predictions": fit.predict(new, interval=True),
    }
    if name not in REFITTED:
        found["tests"] = fit.drop1()["statistic"]
    for question, value in found.items():
        np.testing.assert_allclose(value, case["answers"][question], 1e-4, 1e-6, err_msg=question)


@pytest.mark.parametrize(
    "name",
    ["words", "splines_and_scale", "bootstrap", "survey", "crossed", "dirichlet_counts"],
)
def test_a_result_is_plain_data_and_opens_without_a_search(name, monkeypatch):
    formula, options = FORMULAS["cases"]()[name]
    frame = FORMULAS["table"]()
    days = pd.date_range("2020", periods=len(frame), tz="Asia/Tokyo")
    days = pd.DatetimeIndex(days, freq=None)
    frame.index = pd.MultiIndex.from_arrays([days, frame.arm], names=["day", "kept"])
    if name == "bootstrap":  # drawing again would give other errors
        options |= {"random_state": None}
    fit = popm.clm(formula, frame, **options)
    raw = pickle.dumps(fit, 2)
    named = {argument for code, argument, _ in pickletools.genops(raw) if code.name == "GLOBAL"}
    ours = {each for each in named if each.startswith(("popm", "formulaic", "pandas", "scipy"))}
    assert ours == {"popm _open_result"}
    monkeypatch.setattr("popm._solvers.lbfgs.fmin_l_bfgs_b", None)
    opened = pickle.loads(raw)
    assert repr(opened) == repr(fit)
    pd.testing.assert_frame_equal(opened.covariance, fit.covariance, check_exact=True)
    pd.testing.assert_frame_equal(opened.predict(interval=True), fit.predict(interval=True))
    pd.testing.assert_index_equal(opened.dropped, fit.dropped)


def test_a_result_from_a_later_release_is_refused():
    with pytest.raises(ValueError, match="later version"):
        popm._open_result({"version": 99})
