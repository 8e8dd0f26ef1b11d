"""The same mathematics in plain numpy, to read, to test against and to benchmark against.

Nothing here shares code with the compiled path, and nothing here checks its input. X is a finite
matrix. Y is ranks from 0, or a table of shares or counts, and a fit needs some of every class.
Fixed links are the logit, except in the functions that take a `link`.
"""

from ._fits import fit_generalized, fit_kernel, fit_linear
from ._kernels import laplacian, linear, matern32, matern52, polynomial, rbf
from ._likelihoods import fit_structure, laplace, latent_noise_likelihood
from ._links import fit_learned_links
from ._losses import cumulative_logit
from ._trees import fit_trees

__all__ = [
    "cumulative_logit",
    "fit_generalized",
    "fit_kernel",
    "fit_learned_links",
    "fit_linear",
    "fit_structure",
    "fit_trees",
    "laplace",
    "laplacian",
    "latent_noise_likelihood",
    "linear",
    "matern32",
    "matern52",
    "polynomial",
    "rbf",
]
