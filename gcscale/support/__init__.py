"""Caches and the count of processors: what every part needs, and that knows nothing of resizing."""
