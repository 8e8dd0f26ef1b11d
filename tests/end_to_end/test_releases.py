"""Programs written for a release keep working, and what they stored keeps opening."""

import inspect
import json
import pickle
import pkgutil
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from support import allowing, assert_close, run_python

import popm

FOLDERS = sorted(
    path.parent for path in (Path(__file__).parents[1] / "fixtures" / "releases").glob("*/*.pickle")
)
RECORDS = {f.name: pickle.loads((f / "stored.pickle").read_bytes()) for f in FOLDERS}
SIGNATURES = {f.name: json.loads((f / "signatures.json").read_text()) for f in FOLDERS}
STORED = [(release, name) for release in RECORDS for name in RECORDS[release]["estimators"]]
FITS = [(release, name) for release in RECORDS for name in RECORDS[release].get("formulas", ())]
FORMULAS = runpy.run_path(str(FOLDERS[0].with_name("formulas.py")))
# Defaults that gave wrong answers, each with its step in the changelog.
CORRECTED_DEFAULTS = {
    ("popm.AutoMembership", "scoring"),
    ("popm.clm", "quadrature"),
    ("popm.inference.summarize", "covariance"),
    ("popm.inference.summarize", "random_state"),
}
# These hold scikit-learn's own objects, which are not for model files.
NOT_FOR_FILES = {"forest", "pipeline", "search", "classifier_pipeline"}
# A search may improve, so only its attributes must stay.
SEARCHES = ("automatic", "linear_cv", "encode", "boosted", "text")


def opened(release, raw):
    made_with = RECORDS[release]["versions"]
    if np.__version__[0] < made_with["numpy"][0]:
        pytest.skip("numpy's pickles do not open in an older major version")
    if b"pandas." in raw and pd.__version__[0] < made_with.get("pandas", "")[:1]:
        pytest.skip("pandas' pickles do not open in an older major version")
    if b"sklearn." in raw and sklearn.__version__ != made_with["scikit-learn"]:
        if b"sklearn.tree" in raw:
            pytest.skip("scikit-learn's trees open only in the version that pickled them")
        with allowing("Trying to unpickle estimator"):
            return pickle.loads(raw)
    return pickle.loads(raw)


def features(case):
    if isinstance(case["X"], dict):
        return FORMULAS["frame_of"](case["X"])
    if case.get("sparse"):
        return sparse.csr_array(case["X"])
    return pd.DataFrame(case["X"], columns=case["columns"]) if case["columns"] else case["X"]


def assert_predicts(model, case, within):
    for method, expected in case["outputs"].items():
        actual = getattr(model, method)(features(case))
        if actual.dtype.kind == "f":
            assert_close(actual, np.array(expected), within)
        else:
            assert actual.astype(str).tolist() == expected


@pytest.mark.parametrize("release", SIGNATURES)
def test_released_calls_still_bind(release):
    result = type(popm.clm("y ~ 1", {"y": [1, 2]}))
    for name, released in SIGNATURES[release].items():
        member = name.removeprefix("clm().")
        value = pkgutil.resolve_name(name) if member == name else getattr(result, member)
        if released is None:
            continue
        now = inspect.signature(value).parameters
        for place, (parameter, kind, *default) in enumerate(released):
            assert parameter in now, f"{name} has lost {parameter}"
            assert now[parameter].kind.name in (kind, "POSITIONAL_OR_KEYWORD"), (name, parameter)
            if kind != "KEYWORD_ONLY":
                assert list(now)[place] == parameter, f"{name} has moved {parameter}"
            if default and (name, parameter) not in CORRECTED_DEFAULTS:
                assert [repr(now[parameter].default).split(" at 0x")[0]] == default, (
                    name,
                    parameter,
                )
        for added in now.keys() - {parameter for parameter, *_ in released}:
            assert now[added].default is not inspect.Parameter.empty, f"{name} demands {added}"


@pytest.mark.parametrize(("release", "name"), STORED)
def test_a_released_pickle_opens_whole(release, name, tmp_path):
    case = RECORDS[release]["estimators"][name]
    model = opened(release, case["fitted"])
    assert set(case["attributes"]) <= set(dir(model))
    for attribute, expected in case["numbers"].items():
        np.testing.assert_array_equal(getattr(model, attribute), expected)
    assert repr(model).startswith(type(model).__name__)
    assert_predicts(model, case, 1e-10)
    assert_predicts(pickle.loads(pickle.dumps(model)), case, 1e-10)
    if name not in NOT_FOR_FILES:
        popm.save(model, tmp_path / "model.popm")
        assert_predicts(popm.load(tmp_path / "model.popm"), case, 1e-10)


@pytest.mark.parametrize(
    ("release", "name"), [at for at in STORED if RECORDS[at[0]]["estimators"][at[1]].get("file")]
)
def test_a_released_model_file_opens_whole(release, name, tmp_path):
    case = RECORDS[release]["estimators"][name]
    (tmp_path / "model.popm").write_bytes(case["file"])
    model = popm.load(tmp_path / "model.popm")
    assert set(case["attributes"]) <= set(dir(model))
    assert_predicts(model, case, 1e-10)


@pytest.mark.parametrize(("release", "name"), FITS)
def test_a_released_result_of_clm_opens_whole(release, name):
    case = RECORDS[release]["formulas"][name]
    fit, new = opened(release, case["pickle"]), FORMULAS["frame_of"](case["new"])
    for each in (fit, pickle.loads(pickle.dumps(fit))):
        assert list(each.parameters.index) == case["names"]
        assert each.formula in " ".join(repr(each).split())
        for question, found in FORMULAS["answers"](each, new, case["variable"]).items():
            expected = case["answers"][question]
            np.testing.assert_allclose(found, expected, 1e-4, 1e-6, err_msg=question)


@pytest.mark.parametrize("state", ["fitted", "unfitted"])
@pytest.mark.parametrize(("release", "name"), STORED)
def test_a_released_pickle_clones_and_refits_as_it_did(release, name, state):
    case = RECORDS[release]["estimators"][name]
    model = clone(opened(release, case[state]))
    assert isinstance(model, BaseEstimator)
    Y = case["Y"]
    if Y is None:  # intervals as labels
        Y = pd.cut(np.array(case["X"])[:, 0], model.classes)
    with allowing("Y has empty classes"):
        model.fit(features(case), Y)
    assert set(case["attributes"]) <= set(dir(model))
    has_used_generator = name == "kernel_landmarks"
    if not name.startswith(SEARCHES) and not has_used_generator:
        assert_predicts(model, case, 2e-3)


@pytest.mark.parametrize("release", RECORDS)
def test_released_results_open(release):
    results = RECORDS[release]["results"]
    for raw, text in results["reports"]:
        assert str(opened(release, raw)) == text
    for raw, ends in results["bands"]:
        assert_close(np.array(opened(release, raw).interval(results["X"])), np.array(ends), 1e-9)


def test_a_pickle_opens_before_popm_is_imported(tmp_path):
    raw = RECORDS["0.1.0"]["estimators"]["automatic"]["fitted"]
    opened("0.1.0", raw)
    (tmp_path / "model").write_bytes(raw)
    done = run_python(f"import pickle; print(pickle.load(open(r'{tmp_path / 'model'}', 'rb')))")
    assert done.stdout.startswith("AutoMembership("), done.stderr
