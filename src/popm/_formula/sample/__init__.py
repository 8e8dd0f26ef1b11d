"""The rows of a fit: their columns, their response, and how they were sampled."""
