"""Lineo: the openEO back-end that you run on your own data."""

from importlib.metadata import version

__version__ = version("lineo")
