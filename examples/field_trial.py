"""A field trial: which strawberry parents pass on resistance to red core disease?

A row counts one plot's plants by damage. Plants in a plot are alike, and the errors allow for that.
"""

import popm

plots = popm.datasets.load_strawberry(as_frame=True).frame
crossed = popm.clm("C1 + C2 + C3 ~ block + male * female", plots)
fit = popm.clm("C1 + C2 + C3 ~ block + male + female", plots)

print(popm.anova(fit, crossed), fit, fit.drop1(), fit.marginal_means("female").pairs(), sep="\n\n")
popm.plots.effects(fit, "female").figure.savefig("field_trial.png")
