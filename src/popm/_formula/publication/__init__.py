"""From a fit to a paper: readable names, figures of merit, tables, and pooled imputations."""
