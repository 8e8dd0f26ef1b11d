"""Pictures of a formula's fit show the numbers that the fit gives."""

import numpy as np
import pytest
from formula_support import WINE, simulated
from matplotlib.figure import Figure
from support import assert_close

from popm import ProportionalOdds, clm, datasets, plots


@pytest.fixture
def ax():
    return Figure().subplots()


def test_shares_against_a_number_with_bands(ax):
    fit = clm("y ~ bs(x, df=4)", simulated())
    plots.effects(fit, "bs(x, df=4)", ax=ax)
    x = ax.lines[0].get_xdata()
    table = fit.predict({"x": x}, interval=True)
    assert_close(np.array([line.get_ydata() for line in ax.lines]).T, table["estimate"])
    edge = ax.collections[1].get_paths()[0].vertices[:, 1]
    assert_close([edge.min(), edge.max()], [table["lower"][2].min(), table["upper"][2].max()])


def test_an_interaction_of_factors_whose_names_stay_text(ax):
    table = WINE.replace({"temp": {"warm": r"$\warm$"}})
    fit = clm("rating ~ temp * contact", table)
    plots.effects(fit, "temp:contact", "expected", ax=ax)
    for line, contact in zip(ax.lines, ("no", "yes"), strict=True):
        new = {"temp": [r"$\warm$", "cold"], "contact": contact}
        assert_close(line.get_ydata(), fit.predict(new, "expected"))
    ax.figure.draw_without_rendering()


def test_coefficients_of_a_formula(ax):
    fit = clm("rating ~ temp + contact", WINE, scale="~temp")
    plots.coefficients(fit, ax=ax)
    assert_close(np.array(ax.collections[0].get_segments())[..., 0], fit.confint()[:3])
    assert ax.get_yticklabels()[2].get_text() == "scale.temp[T.warm]"


def test_each_level_of_by_has_a_panel(ax):
    fit = clm("y ~ x * g", simulated())
    assert plots.effects(fit, "x", "exceedance", by="g", ax=ax) is ax
    levels = sorted(simulated()["g"].unique())
    assert [panel.get_title() for panel in ax.figure.axes] == [f"g: {level}" for level in levels]
    for panel, level in zip(ax.figure.axes, levels, strict=True):
        expected = fit.predict({"x": panel.lines[0].get_xdata(), "g": level}, "exceedance")
        assert_close(np.array([line.get_ydata() for line in panel.lines]).T, expected.iloc[:, :-1])


def test_stacked_bars_are_standardised_over_the_fitted_rows(ax):
    frame = WINE.assign(times=1 + np.arange(72) % 4)
    fit = clm("rating ~ temp + contact", frame, weights="times")
    plots.stacked_shares(fit, "temp", ax=ax)
    heights = np.array([bar.get_height() for bar in ax.patches]).reshape(5, 2)
    assert_close(heights[:, 1] - heights[:, 0], fit.marginal_effects("temp")["estimate"])


def test_calibration_takes_a_fits_own_rows_or_a_frame():
    frame = datasets.load_strawberry(as_frame=True).frame
    fit, (own, given) = clm("C1 + C2 + C3 ~ block", frame), Figure().subplots(2)
    plots.calibration(fit, bins=1, ax=own)
    plots.calibration(fit, frame, bins=1, ax=given)
    counts = frame[["C1", "C2", "C3"]].to_numpy()
    for ax, seen in ((own, counts), (given, counts / counts.sum(axis=1, keepdims=True))):
        assert_close([line.get_ydata()[0] for line in ax.lines[:3]], seen.sum(axis=0) / seen.sum())


def test_residuals_show_a_missing_curve(ax):
    frame = simulated().assign(y=lambda f: np.digitize(f["x"] ** 2 + f["y"] / 2, [1.2, 2.2]))
    fit = clm("y ~ x", frame)
    plots.residuals(fit, "x", ax=ax)
    assert_close(ax.collections[0].get_offsets()[:, 1], fit.residuals())
    means = ax.containers[0].lines[0].get_ydata()
    assert min(means[0], means[-1]) > 1 > 0 > means[len(means) // 2]


def test_odds_ratios_are_by_threshold_and_without_a_splines_columns(ax):
    fit = clm("y ~ bs(x, df=4)", simulated(), nominal="~ g")
    plots.coefficients(fit, odds_ratios=True, ax=ax)
    assert_close(ax.collections[1].get_offsets()[:, 0], np.exp(-fit.nominal))
    assert ax.get_yticklabels()[0].get_text().endswith(", at 1|2")


@pytest.mark.parametrize("unit", [1e4, 100, 10, 2, 1, 0.3, 0.05])
def test_the_axis_of_odds_ratios_is_readable_at_any_range(ax, unit):
    fit = clm("y ~ x", simulated().assign(x=lambda f: f["x"] * unit))
    plots.coefficients(fit, odds_ratios=True, ax=ax).figure.draw_without_rendering()
    low, high = ax.get_xlim()
    labels = [t.get_text() for t in ax.get_xticklabels() if low <= t.get_position()[0] <= high]
    assert 3 <= len(set(labels)) == len(labels) <= 10


def test_faults(ax):
    fit = clm("y ~ x", simulated(), scale="~g")
    with pytest.raises(ValueError, match="'z' is not a column of the model"):
        plots.effects(fit, "z", ax=ax)
    with pytest.raises(ValueError, match="odds ratios vary"):
        plots.coefficients(fit, odds_ratios=True, ax=ax)
    with pytest.raises(ValueError, match="continuous response has no classes"):
        plots.calibration(clm("x ~ g", simulated()), ax=ax)
    with pytest.raises(TypeError, match="stacked_shares"):
        plots.effects(ProportionalOdds(), "x", ax=ax)
