"""Evaluates a graph to lazy cubes, plans their blocks, computes them, and keeps a record of it."""
