"""Latent noise together with the Dirichlet: all of the paper's equation 13."""
