"""Objectives, and the solver that minimises them."""
