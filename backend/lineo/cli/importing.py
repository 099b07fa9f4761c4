"""Spares a command the garbage collector's walks over the libraries, which are a tenth of a short run."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def long_imports() -> Iterator[None]:
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.freeze)  # nor need the rest be taken apart at the end
