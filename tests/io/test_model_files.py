"""A saved model comes back whole, from today's files and from those of earlier releases."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from model_files import (
    FILES,
    assert_same,
    evaluate,
    expected_of,
    only,
    raw_frame,
    through_file,
    unpack,
)
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import (
    ESTIMATORS,
    allowing,
    assert_close,
    labelled,
    make,
    one_warning,
    problem,
    run_python,
)

import popm
from popm import inference, plots
from popm._stored import KINDS, PARTS, RETIRED
from popm.baselines import MembershipForest

SAVED = [name for name in ESTIMATORS if name != "MembershipForest"]
METHODS = ("predict", "predict_cumulative", "predict_latent", "predict_class", "predict_proba")
X, Y = problem(14, 2, 4)
LABELS = labelled(14, 2, 4)[1]
GRAM = popm.kernels.rbf(X, gamma=0.5)


def assert_whole(model, rows, folder):
    loaded = through_file(model, folder)
    assert_same(loaded, model)
    for name in METHODS:
        if hasattr(model, name):
            assert_same(getattr(loaded, name)(rows), getattr(model, name)(rows), name)
    return loaded


def test_a_parameter_that_a_file_lacks_keeps_the_old_behaviour():
    assert popm.load(FILES["v1_linear"]).weighting == "rows"
    assert popm.load(FILES["v1_automatic"]).get_params()["scoring"] == "maec"
    assert popm.load(FILES["v1_automatic"]).weighting == "rows"


def test_the_grid_steps_of_version_2_become_the_settings_that_it_reported():
    model = popm.load(FILES["v2_automatic"])
    for member, reported in zip(model._candidates, model.chosen_, strict=True):
        assert member.alpha == pytest.approx(reported["alpha"])
        if reported["gamma"]:
            assert member.gamma / model.n_features_in_ == pytest.approx(reported["gamma"])


@pytest.mark.parametrize("name", [name for name in FILES if not name.startswith("v1")])
def test_a_pickle_names_no_module_that_may_move(name):
    model = popm.load(FILES[name])
    raw = pickle.dumps(model, protocol=0)
    assert set(re.findall(rb"c(popm\S*)\n", raw)) <= {b"popm._stored", b"popm._io.values"}
    assert_same(pickle.loads(raw), model)


def test_a_subclass_pickles_as_itself():
    model = Mine().fit(X, Y)
    assert_same(pickle.loads(pickle.dumps(model)), model)


@pytest.mark.parametrize("name", SAVED)
def test_every_attribute_and_prediction_comes_back(name, tmp_path):
    """This fails when an estimator gains an attribute that the schema lacks."""
    frame = pd.DataFrame(X, columns=["dose", 'a "[{\\ \u00e9 \U0001f600'])
    classes = ["none", "low", "gap", "mid", "high", "top"]
    with allowing("empty classes"):
        model = make(name, classes=classes).fit(frame, np.take(classes, [1, 3, 4])[LABELS % 3])
    assert_whole(model, frame * 1.1, tmp_path)


@pytest.mark.parametrize("name", [name for name in SAVED if name != "OrdinalClassifier"])
def test_a_classifier_comes_back_around_any_estimator(name, tmp_path):
    model = popm.OrdinalClassifier(make(name), classes=[True, False], rule="median")
    assert_whole(model.fit(X[:8], LABELS[:8] % 2 == 0), X, tmp_path)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("ProportionalOdds", {"link": "cauchit", "alpha": 2, "standardize": False}),
        ("KernelProportionalOdds", {"kernel": "poly", "degree": 2, "coef0": 0.5}),
        ("KernelProportionalOdds", {"kernel": "precomputed"}),
        ("landmarks", {"kernel": "precomputed"}),
        ("landmarks", {"kernel": "laplacian", "link": "loglog"}),
        ("KernelProportionalOddsCV", {"cv": 2}),
        ("KernelProportionalOddsCV", {"kernel": "linear"}),
        ("KernelProportionalOddsCV", {"kernel": "precomputed"}),
        ("KernelGeneralizedOdds", {"metric": "diagonal", "deviation": 0}),
        ("KernelGeneralizedOdds", {"metric": "full", "loss": "maec", "kernel": "matern52"}),
        ("KernelGeneralizedOdds", {"kernel": "precomputed"}),
        ("KernelMultinomialLogit", {"kernel": "precomputed", "n_components": 5}),
        ("AutoMembership", {"monotone": True}),
    ],
    ids=str,
)
def test_each_variant_comes_back(name, settings, tmp_path):
    rows = GRAM if settings.get("kernel") == "precomputed" else X
    assert_whole(make(name, **settings).fit(rows, Y, np.arange(14) % 3), rows * 0.9, tmp_path)


@pytest.mark.parametrize("name", SAVED)
@pytest.mark.parametrize("rows", [np.ones((3, 2)), 1e12 + X[:3]], ids=["constant", "offset"])
def test_degenerate_fits_come_back(name, rows, tmp_path):
    with allowing("not unique|separation"):
        model = make(name).fit(rows, [0, 1, 2])
    assert_whole(model, rows, tmp_path)


@pytest.mark.parametrize("output", ["default", "pandas"])
@pytest.mark.parametrize("classifier", [False, True])
def test_a_pipeline_of_popms_parts_predicts_the_same_from_a_raw_frame(classifier, output, tmp_path):
    frame, labels = raw_frame()
    encoder = popm.FrameEncoder().set_output(transform=output)
    model = make_pipeline(encoder, "passthrough", popm.ProportionalOdds(alpha=1.0))
    model = (popm.OrdinalClassifier(model) if classifier else model).fit(frame, labels)
    loaded = through_file(model, tmp_path)
    assert_same(loaded, model)
    assert_same(loaded.predict(frame[::-1]), model.predict(frame[::-1]))
    assert_same(clone(loaded).fit(frame, labels).predict(frame), model.predict(frame))


def test_a_sparse_fit_comes_back(tmp_path):
    rows = sparse.csr_array(np.maximum(X, 0))
    assert_whole(popm.ProportionalOdds().fit(rows, Y), rows, tmp_path)


def test_parameters_set_after_the_fit_change_no_prediction(tmp_path):
    model = popm.KernelProportionalOdds().fit(X, Y).set_params(link="probit", alpha=-1, gamma=9)
    assert_whole(model, X, tmp_path)


def test_a_loaded_model_serves_inference_and_plots(tmp_path):
    def results(model, tuned):
        curves = plots.link_curves(model, X, Y, ax=Figure().subplots())
        path = plots.tuning_surface(tuned, ax=Figure().subplots())
        return [
            inference.summarize(model, X, Y).coef_se,
            str(inference.proportional_odds_test(model, X, Y)),
            inference.ConformalBands(tuned, X, Y).interval(X),
            [line.get_xydata() for line in [*curves.lines, *path.lines]],
        ]

    models = [make(name).fit(X, Y) for name in ("ProportionalOdds", "KernelProportionalOddsCV")]
    assert_same(results(*(through_file(model, tmp_path) for model in models)), results(*models))


def test_a_loaded_model_can_be_fitted_again(tmp_path):
    model = make("landmarks").fit(X, Y)
    assert_same(clone(through_file(model, tmp_path)).fit(X, Y), model)


def spelled(label):
    """numpy 1 prints its scalars bare inside a tuple, and numpy 2 with their type."""
    text = str(label)
    return re.sub(r"np\.\w+\((.*?)\)", r"\1", text) if np.__version__ < "2" else text


@pytest.mark.parametrize("name", FILES)
def test_a_committed_file_still_opens(name, tmp_path):
    model, (record, rows) = popm.load(FILES[name]), expected_of(name)
    assert type(model).__name__ == record["estimator"]
    assert record["parameters"].items() <= model.get_params().items()
    assert list(map(spelled, model.classes_)) == list(map(spelled, record["classes"]))
    assert list(getattr(model, "feature_names_in_", [])) == record["feature_names"]
    for method, expected in record["outputs"].items():
        actual = getattr(model, method)(rows)
        if actual.dtype.kind == "f":
            assert_close(actual, expected, 1e-12)
        else:
            assert [str(label) for label in actual] == expected
    assert_whole(model, rows, tmp_path)


@pytest.mark.parametrize("name", FILES)
def test_the_manual_is_enough_to_predict_from_a_file(name, tmp_path):
    model, (record, rows) = popm.load(FILES[name]), expected_of(name)
    if hasattr(model, "steps"):
        model, rows = model[-1], model[0].transform(rows)
    elif getattr(model, "_encoding", None):
        rows = model._encoding(rows)
    popm.save(model, tmp_path / "today")
    fit = only(unpack((tmp_path / "today").read_bytes())["model"])[1]["fit"]
    expected = record["outputs"]["predict"]
    if "estimator" in fit:
        fit = only(fit["estimator"])[1]["fit"]
        order = model.order_
        expected = np.array(record["outputs"]["predict_proba"])[:, order.argsort().argsort()]
    shares = np.zeros(np.shape(expected))
    shares[:, fit["present"]] = evaluate(fit["predictor"], np.asarray(rows))
    assert_close(shares, expected, 1e-12)


def test_the_committed_files_cover_the_format():
    files = [path.read_bytes() for path in FILES.values()]
    for part in (*KINDS, *PARTS, *RETIRED, "knots", "matrix"):
        assert any(f'"{part}":{{'.encode() in raw for raw in files), part


def test_saving_twice_gives_the_same_bytes(tmp_path):
    model = make("KernelProportionalOddsCV").fit(X, Y)
    popm.save(through_file(model, tmp_path), str(tmp_path / "again"))
    assert (tmp_path / "again").read_bytes() == (tmp_path / "model.popm").read_bytes()


def test_loading_needs_no_pickle():
    result = run_python(f"""
        import sys, pandas, popm, popm.baselines
        sys.addaudithook(lambda event, _: event.startswith("pickle") and print(event))
        print(all(popm.load(path) is not None for path in {[str(path) for path in FILES.values()]}))
    """)
    assert result.stdout == "True\n", result.stderr


def test_an_attribute_of_the_users_is_not_lost_silently(tmp_path):
    model = popm.ProportionalOdds().fit(X, Y)
    model.trained_on_ = "Tuesday"
    with one_warning("not saved: trained_on_"):
        popm.save(model, tmp_path / "model")
    assert not hasattr(popm.load(tmp_path / "model"), "trained_on_")


def test_the_fit_of_a_classifiers_template_is_not_lost_silently(tmp_path):
    model = popm.OrdinalClassifier(popm.ProportionalOdds(alpha=2).fit(X, Y)).fit(X, LABELS)
    with one_warning("only the parameters of estimator"):
        popm.save(model, tmp_path / "model")
    assert popm.load(tmp_path / "model").estimator.alpha == 2


class Mine(popm.ProportionalOdds):
    pass


def edited():
    model = popm.ProportionalOdds().fit(X, Y)
    model.coef_ *= 2
    return model


def scaled():
    return make_pipeline(StandardScaler(), popm.ProportionalOdds(alpha=1))


@pytest.mark.parametrize(
    ("build", "error", "words"),
    [
        (lambda: MembershipForest(n_estimators=2).fit(X, Y), TypeError, "AutoMembership.*skops"),
        (
            lambda: popm.OrdinalClassifier(MembershipForest(n_estimators=2)).fit(X, LABELS),
            TypeError,
            "MembershipForest cannot be saved",
        ),
        (popm.ProportionalOdds, NotFittedError, "call fit before saving"),
        (popm.OrdinalClassifier, NotFittedError, "call fit before saving"),
        (lambda: Mine().fit(X, Y), TypeError, "Mine, a subclass of ProportionalOdds"),
        (lambda: Ridge().fit(X, Y), TypeError, "not Ridge"),
        (lambda: scaled().fit(X, Y), TypeError, "not StandardScaler"),
        (lambda: GridSearchCV(scaled(), {}), TypeError, "best_estimator_"),
        (lambda: popm.OrdinalClassifier(scaled()).fit(X, LABELS), TypeError, "not StandardScaler"),
        (lambda: make_pipeline(popm.ProportionalOdds()), NotFittedError, "call fit before saving"),
        (edited, ValueError, "coef must agree with the predictor.*fit it again"),
    ],
)
def test_what_cannot_be_saved_is_refused(build, error, words, tmp_path):
    model = build()
    with pytest.raises(error, match=words):
        popm.save(model, tmp_path / "model.popm")
    assert not list(tmp_path.iterdir())
