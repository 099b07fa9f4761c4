"""Work that takes the API's own process some seconds or much memory, and that no worker does.

An account has one piece in hand at a time and a few waiting, so it cannot take the threads that others need.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from werkzeug.exceptions import RequestTimeout, TooManyRequests

_MOST_IN_LINE = 8


class Turns:
    def __init__(self) -> None:
        self._lines: dict[str, tuple[threading.Semaphore, threading.Lock]] = {}

    @contextmanager
    def of(self, user: str, has_left: Callable[[], bool]) -> Iterator[None]:
        room, turn = self._lines.setdefault(user, (threading.Semaphore(_MOST_IN_LINE), threading.Lock()))
        if not room.acquire(blocking=False):
            message = f"You have {_MOST_IN_LINE} requests for layouts, steps, differences or series waiting."
            raise TooManyRequests(f"{message} Ask again when they are answered.", retry_after=1)
        try:
            with turn:
                if has_left():  # a page gives up what has gone out of sight
                    raise RequestTimeout
                yield
        finally:
            room.release()
