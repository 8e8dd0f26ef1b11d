"""Designs: how latent scores follow from coefficients. `base.Design` is the contract."""
