"""What a family or a kind of response adds to a result."""
