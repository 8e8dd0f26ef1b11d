"""Tests between nested models of the same rows."""
