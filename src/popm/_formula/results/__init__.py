"""What `clm` returns, and the answers that it gives."""
