"""The Numba code: it plans a job, and takes its rows through the routines of `codegen`.

It is imported only to be compiled: later processes load its machine code from disk.
"""
