"""Lazy data cubes, and the few operations that all processes are built from."""
