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
cell = "OR:.2f* \n (OR95l:.2f to OR95u:.2f)"
notes = "Odds ratios for a better X-ray, with 95% intervals. * p < 0.1, ** p < 0.05, *** p < 0.01."
table = ETable([crude, adjusted], coef_fmt=cell, drop="threshold", notes=notes)
table.make("docx").save("trial.docx")
