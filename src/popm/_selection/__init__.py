"""Choosing settings from the data: folds, paths of penalties, and scoring."""
