"""Designs whose functions are sums of kernels: exact, or on landmarks."""
