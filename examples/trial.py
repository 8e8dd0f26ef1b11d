"""A randomised trial, from its table to a paper: did streptomycin heal tuberculous lungs in 1948?

The Word table needs `pip install maketables`.
"""

from maketables import ETable

import popm

patients = popm.datasets.load_streptomycin(as_frame=True).frame
crude = popm.clm("rad_num ~ arm", patients)
adjusted = popm.clm("rad_num ~ arm + baseline_condition + gender", patients)

print(adjusted)  # with the adjusted odds ratios
print(adjusted.nominal_test())  # does one odds ratio serve every cut of the scale?
print(adjusted.win_probability("arm").round(3).to_string())

popm.plots.stacked_shares(adjusted, "arm").figure.savefig("trial.png")
table = ETable(
    [crude, adjusted],
    coef_fmt="OR:.3g \n (OR95l:.3g, OR95u:.3g)",
    drop="threshold",
    labels={"rad_num": "X-ray at six months", "baseline_condition": "condition"},
    model_heads=["Crude", "Adjusted"],
    notes="Odds ratios for a better outcome, with 95% intervals.",
)
table.make("docx").save("trial.docx")
