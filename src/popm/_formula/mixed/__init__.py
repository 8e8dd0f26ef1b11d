"""Random terms in formulas, such as (1 + x | group): reading them, and reporting their fit."""
