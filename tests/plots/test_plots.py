"""What is drawn is what the model says."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from scipy.sparse import csr_array
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from support import (
    allowing,
    assert_close,
    labelled,
    make,
    problem,
    shares_of,
    skip_on_oldest_sklearn,
)

import popm
from popm import KernelProportionalOdds, ProportionalOdds, plots
from popm.baselines import MeanMembership, compare
from popm.inference import summarize

Figure = pytest.importorskip("matplotlib.figure").Figure
ORDER = ["_low", r"$\bad$", "high"]


@pytest.fixture
def ax():
    return Figure(figsize=(3, 2)).subplots()


def curves(ax):
    return [line.get_xydata() for line in ax.lines if np.ndim(line.get_color())]


def texts(labels):
    return [label.get_text() for label in labels]


def bar_heights(ax):
    return np.transpose([[bar.get_height() for bar in bars] for bars in ax.containers])


@pytest.mark.parametrize("kind", [ProportionalOdds, KernelProportionalOdds])
def test_link_curves_and_their_dots(kind, ax):
    X, Y = problem()
    model = kind(link="probit", classes=ORDER).fit(X + 5, Y)
    assert plots.link_curves(model, X + 5, Y, ax=ax) is ax
    assert len(curves(ax)) == 2
    for k, (curve, dots) in enumerate(zip(curves(ax), ax.collections, strict=True)):
        assert_close(curve[:, 1], stats.norm.cdf(model.thresholds_[k] - curve[:, 0]))
        expected = np.column_stack([model.predict_latent(X + 5), Y.cumsum(axis=1)[:, k]])
        assert_close(dots.get_offsets().data, expected)
    ax.figure.draw_without_rendering()  # a name read as mathematics would fail here


def test_labels_are_drawn_as_group_means_beside_an_empty_class(ax):
    X, y = np.repeat([[0], [1]], 4, axis=0), [0, 0, 0, 2, 0, 2, 2, 2]
    with allowing("empty classes"):
        model = ProportionalOdds(classes=[0, 1, 2]).fit(X, y)
    plots.link_curves(model, X, y, kind="shares", ax=ax)
    means = [dots.get_offsets().data[:, 1] for dots in ax.collections]
    assert_close(means, [[0.75, 0.25], [0, 0], [0.25, 0.75]])
    assert not curves(ax)[1][:, 1].any()


def test_calibration_and_bars_of_every_estimator(estimator, ax):
    X, y = labelled()
    X[:, 0], weights = X[:, 0] > 0, np.arange(40) % 3
    estimator.fit(X, y)
    plots.calibration(estimator, X, y, weights, bins=1, ax=ax)
    means = [np.average(values, 0, weights) for values in (shares_of(estimator, X), np.eye(3)[y])]
    assert_close(np.vstack(curves(ax)), np.transpose(means))
    plots.stacked_shares(estimator, X, 0, ax=ax)
    settings = [np.column_stack([np.full(40, level), X[:, 1:]]) for level in (0, 1)]
    assert_close(bar_heights(ax), [shares_of(estimator, rows).mean(axis=0) for rows in settings])


def test_a_perfect_model_is_on_the_diagonal_and_colours_are_ordered(ax):
    X, Y = problem(classes=20)
    model = ProportionalOdds().fit(X, Y)
    plots.calibration(model, X, model.predict(X), kind="cumulative", bins=4, ax=ax)
    points = np.array(curves(ax))
    assert points.shape == (19, 4, 2)
    assert_close(points[..., 0], points[..., 1])
    lightness = [line.get_color()[:3] @ [0.2126, 0.7152, 0.0722] for line in ax.lines[:19]]
    assert (np.diff(lightness) > 0).all()
    assert texts(ax.get_legend().get_texts())[::11] == ["≤ 18", "≤ 0"]


@pytest.mark.parametrize("store", [np.asarray, csr_array, pd.DataFrame, pl.DataFrame])
def test_stacked_areas_over_whole_numbers(store, ax):
    X, Y = problem(features=1)
    whole = (5 * X).astype(int)
    table, expected = store(whole), ProportionalOdds().fit(whole, Y)
    feature = getattr(table, "columns", [0])[0]
    plots.stacked_shares(ProportionalOdds().fit(table, Y), table, feature, ax=ax)
    edge = ax.collections[0].get_paths()[0].vertices
    edge = edge[edge[:, 1] > 0]
    assert_close(edge[:, 1], expected.predict(edge[:, :1])[:, 0])
    assert ax.get_xlim() == (whole.min(), whole.max())


@pytest.mark.parametrize("library", [pd, pl])
def test_bars_of_a_text_column_keep_its_order(library, ax):
    if library is pl:
        skip_on_oldest_sklearn("cannot pick a recent polars frame's columns by name")
    sizes = ["small", "large"]
    column = pd.Categorical(sizes, sizes, True) if library is pd else pl.Series(sizes)
    X = library.DataFrame({"size": column if library is pd else column.cast(pl.Enum(sizes))})
    encoder = make_column_transformer((OneHotEncoder(drop="first"), ["size"]))
    model = make_pipeline(encoder, ProportionalOdds()).fit(X, [[3, 1], [1, 4]])
    plots.stacked_shares(model, X, "size", ax=ax)
    assert texts(ax.get_xticklabels()) == sizes
    assert_close(bar_heights(ax), [[0.75, 0.25], [0.2, 0.8]], 1e-5)


@pytest.mark.parametrize("odds_ratios", [False, True])
def test_coefficients(odds_ratios, ax):
    X, Y = problem()
    summary = summarize(ProportionalOdds().fit(X, Y), X, Y)
    plots.coefficients(summary, odds_ratios=odds_ratios, ax=ax)
    scale = np.exp if odds_ratios else np.asarray
    assert_close(np.array(ax.collections[0].get_segments())[..., 0], scale(summary.coef_interval))
    assert_close(ax.collections[1].get_offsets().data[:, 0], scale(summary.coef))
    assert texts(ax.get_yticklabels()) == ["x0", "x1", "x2"]


def test_tuning_surface_with_holes(ax):
    results = {
        "param_alpha": np.array([10, 1, 1.0]),
        "param_gamma": np.array([0.1, 0.1, 2]),
        "mean_test_score": np.array([-0.3, -0.2, -0.25]),
    }
    plots.tuning_surface(SimpleNamespace(cv_results_=results, alpha_=1.0, gamma_=2.0), ax=ax)
    assert_close(ax.images[0].get_array().filled(0), [[0.2, 0.25], [0.3, 0]])
    assert ax.collections[0].get_offsets().tolist() == [[1, 0]]


def test_tuning_surface_of_a_grid_search(ax):
    name = "kernelproportionalodds__"
    grid = {f"{name}alpha": [1, 0.1], f"{name}gamma": [None, 5], f"{name}link": ["logit", "probit"]}
    search = GridSearchCV(make_pipeline(KernelProportionalOdds()), grid, cv=2).fit(*problem())
    plots.tuning_surface(search, ax=ax)
    losses = (-search.cv_results_["mean_test_score"]).reshape(2, 2, 2).min(axis=2)
    assert_close(ax.images[0].get_array().data, losses[::-1, ::-1])
    column, row = ax.collections[0].get_offsets()[0].astype(int)
    assert ax.images[0].get_array()[row, column] == -search.best_score_
    assert texts(ax.get_xticklabels()) == ["5", "default"]


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_tuning_of_the_built_in_search(kernel, ax):
    search = popm.KernelProportionalOddsCV(kernel=kernel, alphas=[0.1, 1, 10], gammas=[0.1, 1])
    plots.tuning_surface(make_pipeline(search).fit(*problem()), ax=ax)
    drawn = ax.images[0].get_array() if kernel == "rbf" else ax.lines[0].get_ydata()
    assert_close(np.sort(np.ma.compressed(drawn)), np.sort(-search.cv_results_["mean_test_score"]))
    place = int(ax.collections[0].get_offsets()[0][int(kernel == "rbf")])
    assert np.unique(search.cv_results_["param_alpha"])[place] == search.alpha_


def test_comparison_puts_the_best_on_top_of_new_axes():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    result = compare({"mean": MeanMembership(), "linear": ProportionalOdds()}, *problem(), cv=3)
    ax = plots.comparison(result)
    pyplot.close(ax.figure)
    assert texts(ax.get_yticklabels()) == ["linear", "mean"]
    assert ax.yaxis_inverted()
    assert_close([line.get_xdata() for line in ax.lines], result.scores[::-1].T)
    assert_close(ax.collections[0].get_offsets().data[:, 0], result.scores.mean(axis=1)[::-1])


def test_faults(ax):
    X, Y = problem()
    model = ProportionalOdds(link="probit").fit(X, Y)
    for message, call in {
        "one latent score": lambda: plots.link_curves(make("MeanMembership").fit(X, Y), X, Y),
        "column number from 0 to 2": lambda: plots.stacked_shares(model, X, "x0"),
        "bins must be": lambda: plots.calibration(model, X, Y, bins=0),
        "one matplotlib Axes": lambda: plots.calibration(model, X, Y, ax=[ax]),
        "logit link": lambda: plots.coefficients(summarize(model, X, Y), odds_ratios=True),
        "from popm.clm or popm.inference.summarize": lambda: plots.coefficients(model),
        "no cv_results_": lambda: plots.tuning_surface(model),
        "from popm.baselines.compare": lambda: plots.comparison(model),
    }.items():
        with pytest.raises((TypeError, ValueError), match=message):
            call()
