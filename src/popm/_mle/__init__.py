"""Maximum likelihood on matrices: cuts, information, random effects, errors and tests."""
