import numpy as np

NAME = "edi-kernels"
# Each link's function. There is no loglog, which is the cloglog of the reversed classes.
_FUNCTIONS = {
    "logit": "fast_ordinal_regression",
    "probit": "fast_ordinal_probit_regression",
    "cloglog": "fast_ordinal_cloglog_regression",
    "loglog": "fast_ordinal_cloglog_regression",
    "cauchit": "fast_ordinal_cauchit_regression",
}


def prepare(X, labels, link="logit"):
    import edi_kernels

    fit = getattr(edi_kernels, _FUNCTIONS[link])
    X, y = np.asfortranarray(X), labels + 1.0
    return lambda: fit(X, y, estimate_only=True)["b"]
