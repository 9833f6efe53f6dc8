"""The Numba code. Only imported to compile it: later processes load the machine code from disk."""
