"""The formula language: from its text to the columns of a model."""
