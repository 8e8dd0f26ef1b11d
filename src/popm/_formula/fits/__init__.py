"""Fits of a model and of its neighbours, for errors, tests and profiles."""
