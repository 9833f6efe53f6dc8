"""The records that Python, the Numba driver and the row routines share. Each is described here, once."""
