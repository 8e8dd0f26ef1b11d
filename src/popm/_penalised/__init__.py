"""Penalised fits: an objective is a design, a loss and a penalty."""
