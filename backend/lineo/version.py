"""Apart from the package itself, which imports its highest layer for `lineo.connect`."""

from importlib.metadata import version

VERSION = version("lineo")
