"""A response with a threshold between each two distinct values, up to millions."""
