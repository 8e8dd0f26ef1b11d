"""From a table of ratings to a report: python examples/report.py FOLDER

Writes FOLDER/report.html, with its figures and the estimates beside it. Needs matplotlib. For a
table of your own, replace `soup` by a call to `pandas.read_csv`, and change the formula.
"""

import argparse
from pathlib import Path

import popm

PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>Can people tell a new soup from the old one?</title>
<style>
body {{font: 16px/1.5 sans-serif; max-width: 52em; margin: 2em auto; padding: 0 1em}}
table {{border-collapse: collapse; border: 0; text-align: right}}
th, td {{border: 0; border-bottom: 1px solid #ddd; padding: 0.2em 0.6em}}
img {{max-width: 100%; display: block; margin: 1em 0}}
</style>
<h1>Can people tell a new soup from the old one?</h1>
<p>185 people tasted a reference soup, P1, and five new ones. Each time they said how sure they were
that it was not the reference, from 1 to 6. Unilever Research collected the ratings.</p>
<h2>Effects</h2>
<p>An odds ratio above 1 means higher ratings. The errors allow for each person's many ratings.</p>
{summary}{odds_ratios}
<h2>Which terms matter?</h2>
{terms}
<h2>Which soups differ?</h2>
<p>The shares of the ratings for each soup, and every pair of soups with Tukey's adjustment:</p>
{shares}{pairs}
<h2>Is the model right?</h2>
<p>A small p says that a term moves some thresholds more than others:</p>
{nominal}
<p>Here it says that a term changes the spread of the ratings:</p>
{scale}
</html>
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)

    soup = popm.datasets.load_soup(as_frame=True).frame
    fit = popm.clm("SURENESS ~ PRODID + DAY + SOUPTYPE", soup, clusters="RESP")
    tables = {
        "terms": fit.drop1(),
        "pairs": fit.marginal_means("PRODID").pairs(),
        "nominal": fit.nominal_test(),
        "scale": fit.scale_test(),
    }
    figures = {
        "odds_ratios": popm.plots.coefficients(fit, odds_ratios=True),
        "shares": popm.plots.effects(fit, "PRODID"),
    }

    parts = {name: table.to_html(float_format="{:.3f}".format) for name, table in tables.items()}
    for name, ax in figures.items():
        ax.figure.savefig(folder / f"{name}.svg")
        parts[name] = f'<img src="{name}.svg" alt="{name.replace("_", " ")}">'
    fit.summary().to_frame().to_csv(folder / "estimates.csv")
    page = PAGE.format(summary=fit.summary().to_html(), **parts)
    (folder / "report.html").write_text(page, encoding="utf-8")
    print(fit, f"Wrote {folder / 'report.html'}", sep="\n\n")


if __name__ == "__main__":
    main()
