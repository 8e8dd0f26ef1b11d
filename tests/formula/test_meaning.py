"""A formula means what its author meant, and what it means in R."""

import numpy as np
import pandas as pd
import pytest
from formula_support import CONTRASTS, SOUP_PLUS, assert_same_fit, simulated
from support import assert_close

from popm import clm

TABLE = simulated().assign(f=lambda t: t.index % 3 == 0, h=lambda t: t.z > 2.5)


@pytest.mark.parametrize("terms", CONTRASTS["terms"])
def test_terms_as_r_writes_them(terms):
    assert_close(clm(f"SURENESS ~ {terms}", SOUP_PLUS).log_likelihood, CONTRASTS["terms"][terms])


@pytest.mark.parametrize("term", CONTRASTS["splines"])
def test_ns_has_rs_basis_inside_and_outside_the_data(term):
    expected = CONTRASTS["splines"][term]
    fit = clm("SURENESS ~ " + term.replace("c(", "("), SOUP_PLUS)
    assert_close(fit.coef, np.ravel(expected["coef"]), 1e-5)
    new = {"x": [-3, -0.2, 0.7, 2], "count": [-1, 0, 2.5, 9]}
    assert_close(fit.predict(new, "latent"), expected["latent"], 1e-4)


def test_a_term_may_be_both_nominal_and_in_the_scale():
    fit = clm("SURENESS ~ PROD + x", SOUP_PLUS, scale="~DAY", nominal="~DAY")
    assert_close([*fit.scale, fit.log_likelihood], [*CONTRASTS["nominal_and_scale"].values()], 1e-4)
    assert "scale: f" in clm("y ~ x + I(x**3)", TABLE, scale="~f", nominal="~f").drop1().index
    assert clm("y ~ 1", TABLE, scale="~f", nominal="~f").aliased == {"scale": ["f"]}


@pytest.mark.parametrize(
    ("term", "column"),
    [
        ("I(big**3)", lambda t: (1e6 * t.k) ** 3),
        ("np.power(big, 3)", lambda t: (1e6 * t.k) ** 3),
        ("I(big * big * big)", lambda t: (1e6 * t.k) ** 3),
        ("I(f + h - (x > 0))", lambda t: 1 * t.f + t.h - (t.x > 0)),
        ("I(-f)", lambda t: -1 * t.f),
        ("I(~f & h)", lambda t: ~t.f & t.h),
        ("I(2 < z <= 4)", lambda t: t.z.between(2, 4)),
        ("I(g == 'a & b' | f == TRUE)", lambda t: t.f),
        ("log(z, 2)", lambda t: np.log2(t.z)),
        ("exp10(x / 3)", lambda t: 10 ** (t.x / 3)),
        ("I(z > z.median())", lambda t: t.z > t.z.median()),
        ("I(x / x[f].std() * len(x))", lambda t: t.x / t.x[t.f].std() * len(t)),
        ("I(np.clip(x, *x.quantile([0.1, 0.9])))", lambda t: t.x.clip(*t.x.quantile([0.1, 0.9]))),
        ("pd.qcut(z, 4)", lambda t: pd.qcut(t.z, 4)),
        ("pd.cut(z, 3, right=False).cat.codes", lambda t: pd.cut(t.z, 3, right=False).cat.codes),
        ("I(dose >= 'mid')", lambda t: t.k >= 2),
    ],
)
def test_a_term_is_the_column_that_one_would_add(term, column):
    dose = pd.Categorical.from_codes(TABLE.k - 1, ["low", "mid", "high"], ordered=True)
    table = TABLE.assign(big=TABLE.k * 10**6, dose=dose)
    fit, expected = clm(f"y ~ {term}", table), clm("y ~ v", table.assign(v=column))
    np.testing.assert_allclose(fit.coef, expected.coef, rtol=1e-5)
    for rows in ([0], [7], [5, 3]):
        assert_close(fit.predict(table.iloc[rows]), expected.predict().iloc[rows])


@pytest.mark.parametrize(
    "term", ["z.rank()", "I(z.cumsum() > 400)", "I(x - x.groupby(k).transform('mean'))"]
)
def test_a_term_that_needs_the_other_rows_is_refused_for_new_ones(term):
    fit = clm(f"y ~ {term} + g", TABLE)
    with pytest.raises(ValueError, match="depends on the other rows"):
        fit.predict(TABLE[:1])


@pytest.mark.parametrize("name", ["Sepal.Length", "größe", "उम्र", "class", "x.size", "np", ".id"])
def test_a_bare_name_is_the_same_column_everywhere(name):
    table = TABLE[["y", "x"]].assign(**{name: TABLE.z})
    fit = clm(f"y ~ {name} + np.log({name}):x", table)
    assert fit.coef.index.tolist() == [name, f"np.log({name}):x"]
    assert_same_fit(fit, clm("y ~ z + log(z):x", TABLE))
    assert clm(f"y ~ . - {name}", table).coef.index.tolist() == ["x"]


def test_a_dot_leaves_out_groups_but_not_random_slopes():
    table = TABLE[["y", "x", "z"]].assign(**{"site.id": TABLE.index % 20})
    assert clm("y ~ . + (1 + x | site.id)", table).coef.index.tolist() == ["x", "z"]


def test_flags_keep_their_names_and_whole_levels_stay_whole():
    names = clm("y ~ f + h:x + C(2 * k)", TABLE).coef.index.tolist()
    assert names == ["f", "C(2 * k)[T.4]", "C(2 * k)[T.6]", "h[False]:x", "h[True]:x"]


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        (". - Z", "no column 'Z'"),
        ("log(Sepal.Length)", "no column 'Sepal.Length'"),
        ("x + x^2", r"write I\(x\*\*2\)"),
        ("g + z*z", r"write I\(z\*\*2\)"),
        ("x - z", r"write I\(... - z\)"),
        ("floor(z)", "write np.floor"),
        ("x.mean()", "no value for each row"),
        ("I(g %in% ['a'])", r"x.isin"),
        ("x %in% (g + f)", "as a : between terms"),
        ("log(x", "cannot read"),
        ("I(g + 1)", r"I\(g \+ 1\) fails on this data"),
        ("C(g, contr.treatment('d'))", "fails on this data"),
    ],
)
def test_what_has_no_meaning_is_refused(terms, message):
    with pytest.raises(ValueError, match=message):
        clm(f"y ~ {terms}", TABLE)


@pytest.mark.parametrize(("years", "degree"), [(21, 3), (6, 3), (30, 4)])
def test_powers_of_a_calendar_year_are_not_aliased(years, degree):
    table = TABLE.assign(year=2000 + TABLE.index % years)
    fit = clm(f"y ~ x + poly(year, {degree}, raw=True)", table)
    centred = clm(f"y ~ x + poly(year - 2000, {degree}, raw=True)", table)
    assert not fit.aliased
    assert_close(fit.predict(table, interval=True), centred.predict(interval=True), 1e-5)
    for each in (lambda fit: fit.coef, lambda fit: fit.coef_se):
        np.testing.assert_allclose(each(fit).iloc[[0, -1]], each(centred).iloc[[0, -1]], 1e-4)
    profiles = (each.confint("profile").iloc[[0, -1]] for each in (fit, centred))
    np.testing.assert_allclose(*profiles, 1e-3)
    powers = table.year.to_numpy(float)[:, None] ** np.arange(1, degree + 1)
    cuts = fit.thresholds.to_numpy() - (np.column_stack([table.x, powers]) @ fit.coef)[:, None]
    assert_close(1 / (1 + np.exp(-cuts)), fit.predict(kind="cumulative").iloc[:, :-1], 1e-4)


def test_what_truly_follows_from_a_year_is_still_aliased():
    table = TABLE.assign(year=2000 + TABLE.index % 3)
    assert clm("y ~ year + I(year**2) + I(year**3)", table).aliased == {
        "location": ["I(year ** 3)"]
    }
    with pytest.raises(ValueError, match=r"center\(\)"):
        clm("y ~ x", TABLE.assign(t=2000 + TABLE.index % 9), nominal="~ poly(t, 3, raw=True)")
