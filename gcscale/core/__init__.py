"""Geometry, filters, weight tables and plans: what every backend shares. NumPy only."""
