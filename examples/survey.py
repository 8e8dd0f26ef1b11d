"""A survey with weights and strata: to which Canadians is religion important?"""

import popm

survey = popm.datasets.load_election(as_frame=True)
fit = popm.clm(
    "importance ~ gender + education + urban",
    survey.frame,
    classes=["not", "notvery", "somewhat", "very"],
    survey_weights="weight",
    strata="province",
)

print(fit, fit.drop1(), fit.nominal_test(), fit.marginal_effects("gender"), sep="\n\n")
popm.plots.coefficients(fit, odds_ratios=True).figure.savefig("survey.png")
