"""Links, and the losses that tie latent scores to targets."""
