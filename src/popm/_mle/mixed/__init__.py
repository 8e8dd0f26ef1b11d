"""The likelihood of a cumulative model with random effects, and its maximum."""
