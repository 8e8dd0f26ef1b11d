"""A sensory panel: can 185 people tell a test soup from the reference?

Each tasted several soups, so the errors are clustered by respondent.
"""

import popm

soup = popm.datasets.load_soup(as_frame=True).frame
fit = popm.clm("SURENESS ~ PROD * DAY", soup, scale="~PROD", nominal="~DAY", clusters="RESP")

print(fit, fit.drop1(), fit.marginal_means("PROD", "expected", by="DAY"), sep="\n\n")
popm.plots.effects(fit, "PROD").figure.savefig("sensory_panel.png")
