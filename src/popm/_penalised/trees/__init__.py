"""Boosted trees: their features, and the rounds that grow them."""
