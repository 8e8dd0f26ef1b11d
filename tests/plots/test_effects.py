"""Pictures of a formula's fit show the numbers that the fit gives."""

import numpy as np
import pytest
from formula_support import WINE, simulated
from matplotlib.figure import Figure
from support import assert_close

from popm import ProportionalOdds, clm, plots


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


def test_faults(ax):
    fit = clm("y ~ x", simulated(), scale="~g")
    with pytest.raises(ValueError, match="'z' is not a column of the model"):
        plots.effects(fit, "z", ax=ax)
    with pytest.raises(ValueError, match="odds ratios vary"):
        plots.coefficients(fit, odds_ratios=True, ax=ax)
    with pytest.raises(TypeError, match="stacked_shares"):
        plots.effects(ProportionalOdds(), "x", ax=ax)
