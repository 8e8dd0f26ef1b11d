"""popm's three jobs, on tables that come with it."""

import tempfile
from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split

import popm
from popm.baselines import MeanMembership

popm.show_config()
soup = popm.datasets.load_soup(as_frame=True).frame

print("\n1. An analysis: how sure are 185 tasters that a soup is not the reference?\n")
fit = popm.clm("SURENESS ~ PROD + DAY + (1 + PROD | RESP)", soup)
print(fit, fit.drop1().to_string(), sep="\n\n")

print("\n2. A predictor: from the same frame, text columns and all, to a file.\n")
X, y = soup.drop(columns="SURENESS"), soup["SURENESS"]
X, X_new, y, y_new = train_test_split(X, y, random_state=0)
model = popm.AutoMembership(random_state=0).fit(X, y)
print(model.summary())
with tempfile.TemporaryDirectory() as folder:
    popm.save(model, Path(folder, "soup.popm"))
    predicted = popm.load(Path(folder, "soup.popm")).predict(X_new)
mean = MeanMembership().fit(np.zeros((len(y), 1)), y).predict(np.zeros((len(y_new), 1)))
losses = [popm.metrics.soft_log_loss(y_new, shares) for shares in (predicted, mean)]
print("\nLog loss on unseen rows: {:.3f}, where the mean has {:.3f}".format(*losses))

print("\n3. The paper's model: sand, silt and clay in a lake's bed, by depth.\n")
lake, formula = (
    popm.datasets.load_arctic_lake(as_frame=True).frame,
    "sand + silt + clay ~ log(depth)",
)
alone = popm.clm(formula, lake, family="dirichlet")
both = popm.clm(formula, lake, family="dirichlet", latent_noise=True)
print(both)
print(f"\nAgainst the Dirichlet alone, p = {popm.anova(alone, both)['p'].iloc[1]:.1g}")
print(f"Mean shares at 20 and 80 metres:\n{both.predict({'depth': [20, 80]}).round(2)}")
