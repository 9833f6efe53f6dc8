"""The CPU backend: a Numba planner and driver that string together small vector routines."""
