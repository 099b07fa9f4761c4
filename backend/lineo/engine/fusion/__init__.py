"""Runs a chain of per-pixel steps as one compiled loop, with no array between them.

Each step's own NumPy formula is called on `symbols`, so a process keeps one definition. Only exact
arithmetic is taken over, so the result equals NumPy's bit for bit. The loop goes straight to llvmlite, the
compiler under numba: that takes milliseconds, where numba's type inference takes tenths of a second.
"""
