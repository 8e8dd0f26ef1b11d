"""L-BFGS-B in rounds, and the coordinates that it runs in."""
