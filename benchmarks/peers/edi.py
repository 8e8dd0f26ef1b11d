import numpy as np

NAME = "edi-kernels"


def prepare(X, labels, link="logit"):
    """Estimates only, by its default L-BFGS, which is several times quicker than its Newton."""
    import edi_kernels

    # Its cloglog has the opposite sign, and the loglog is the cloglog of the reversed classes.
    name = {"logit": "", "loglog": "cloglog_"}.get(link, f"{link}_")
    fit, sign = getattr(edi_kernels, f"fast_ordinal_{name}regression"), 1 - 2 * (link == "cloglog")
    X, y = np.asfortranarray(X), 1.0 + (labels.max() - labels if link == "loglog" else labels)
    return lambda: sign * fit(X, y, estimate_only=True)["b"]


def prepare_errors(X, labels):
    """The logit fit, and its coefficients' model-based errors."""
    from edi_kernels import fast_ordinal_regression

    X, y = np.asfortranarray(X), labels + 1.0
    return lambda: np.sqrt(fast_ordinal_regression(X, y)["vcov"].diagonal()[-X.shape[1] :])


def prepare_refits(X, labels, resamples, warm=False, **settings):
    """The coefficients for each list of rows. `warm` starts each fit from that to all rows."""
    from edi_kernels import fast_ordinal_regression as fit

    if warm:
        settings["warm_start_params"] = fit(np.asfortranarray(X), labels + 1.0)["params"]
    tables = [(np.asfortranarray(X[rows]), labels[rows] + 1.0) for rows in resamples]
    return lambda: np.array([fit(*table, estimate_only=True, **settings)["b"] for table in tables])
