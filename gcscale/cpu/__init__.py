"""The CPU backend: a Numba driver that strings together small vector routines, row by row."""
