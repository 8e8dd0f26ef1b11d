"""Fitted models as plain data: latent scores from features, then shares from latent scores."""
