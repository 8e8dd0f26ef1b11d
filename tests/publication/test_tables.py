"""Results in the tables of maketables, and the figures of merit that go under them."""

import html
import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from formula_support import WINE
from numpy.testing import assert_allclose
from scipy import stats

from popm import clm, datasets, pool

ETable = pytest.importorskip("maketables").ETable
PLOTS = datasets.load_strawberry(as_frame=True).frame


def test_figures_of_merit_have_their_closed_forms():
    fit, null = clm("rating ~ temp + contact", WINE), clm("rating ~ 1", WINE)
    assert fit.n_observations == 72
    assert fit.pseudo_r2 == pytest.approx(1 - fit.log_likelihood / null.log_likelihood)
    somers = stats.somersd(WINE["rating"], fit.predict(kind="latent").round(9)).statistic
    assert fit.concordance == pytest.approx((1 + somers) / 2)
    ratio = 2 * (fit.log_likelihood - null.log_likelihood)
    row = fit.null_test().iloc[0]
    assert_allclose(row[["df", "statistic", "p"]], [2, ratio, stats.chi2.sf(ratio, 2)])


def test_counts_have_the_figures_of_their_long_table():
    long = PLOTS.melt(["male", "block"], ["C1", "C2", "C3"], "damage", "plants")
    wide = clm("C1 + C2 + C3 ~ male + block", PLOTS, scale="~ male")
    options = {"weights": "plants", "classes": ["C1", "C2", "C3"], "scale": "~ male"}
    repeated = clm("damage ~ male + block", long, **options)
    for name in ("n_observations", "pseudo_r2", "concordance"):
        assert getattr(wide, name) == pytest.approx(getattr(repeated, name))
    scattered = clm("C1 + C2 + C3 ~ male + block", PLOTS, scale="~ male", family="dirichlet")
    assert scattered.n_observations == 48
    assert wide.pseudo_r2 - 0.002 < scattered.pseudo_r2 <= wide.pseudo_r2


def test_models_stand_side_by_side_with_readable_labels():
    plain = clm("rating ~ temp * contact", WINE)
    mixed = clm("rating ~ temp + (1 | judge)", WINE, scale="~ contact")
    nominal = clm("rating ~ C(temp)", WINE, nominal="~ contact")
    table = ETable([plain, mixed, nominal, pool([plain, plain])], labels={"temp": "Crush"})
    cells = table.df.droplevel(0).T.reset_index(drop=True).T
    warm = f"{plain.coef.iloc[0]:.3f}*** \n ({plain.coef_se.iloc[0]:.3f})"
    assert cells.loc["Crush=warm", 0] == warm
    assert all(cells.loc["Crush=warm"])
    assert cells.loc["Observations"].tolist() == ["72"] * 4
    assert float(cells.loc["Concordance", 0]) == pytest.approx(plain.concordance, abs=1e-3)
    text = html.unescape(table.make("html"))
    for label in ("warm \u00d7 contact=yes", "threshold=2|3 \u00d7 contact=yes", "| judge)"):
        assert label in text
    assert "[T." not in text


def test_names_and_levels_stay_text_in_every_format():
    level, name = r"50% & <b>$x_1$</b> \input{a} #(~^: [", "dose [mg_kg]"
    frame = WINE.replace({"temp": {"warm": level}}).rename(
        columns={"temp": "a_b", "contact": name, "rating": "R&D"}
    )
    table = ETable([clm(f"`R&D` ~ a_b * `{name}`", frame)])
    page = table.make("html")
    assert "<b>" not in page
    words = [cell.text for row in table.make("docx").tables[0].rows for cell in row.cells]
    for expected in ("R&D", "a_b=cold", f"{name}=yes"):
        assert expected in words
        assert expected in html.unescape(page)
    other = frame.assign(a_b=pd.Categorical(frame["a_b"], ["cold", level]))
    table = ETable([clm(f"`R&D` ~ a_b * `{name}`", other)])
    assert f"a_b={level} \u00d7 {name}=yes" in html.unescape(table.make("html"))
    tex = table.make("tex")
    assert r"a\_b=50\% \& \textless{}b\textgreater{}\$x\_1\$" in tex
    assert r"\textbackslash{}input\{a\} \#" in tex
    assert tex.isascii()
    rows = [line for line in tex.splitlines() if "=" in line and line.endswith(r"\\")]
    assert np.unique([len(re.findall(r"(?<!\\)&", row)) for row in rows]).tolist() == [1]


def test_names_without_a_label_stay_text_beside_labels():
    frame = WINE.rename(columns={"temp": "a_b", "contact": "a_b_%", "rating": "R&D"})
    fit = clm("`R&D` ~ a_b * `a_b_%` + x_1", frame.assign(x_1=frame.index % 7))
    tex = ETable([fit], labels={"x_1": "$x_1$"}).make("tex")
    for text in (r"{R\&D}", "\n$x_1$ &", "\n" + r"a\_b=warm $\times$ a\_b\_\%=yes &"):
        assert text in tex


def test_the_trial_goes_from_its_table_to_a_word_table(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "trial.py"))
    table = pytest.importorskip("docx").Document("trial.docx").tables[0]
    rows = [[" ".join(cell.text.split()) for cell in row.cells] for row in table.rows]
    # The figures are those of R's ordinal.
    assert ["arm=Streptomycin", "5.43 (2.61, 11.3)", "14.7 (6.14, 35.4)"] in rows
    assert ["Observations", "107", "107"] in rows
    assert "win_odds" in capsys.readouterr().out
    assert (tmp_path / "trial.png").stat().st_size > 5000
