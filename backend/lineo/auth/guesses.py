"""Limits on guessing, counted in the API's one process."""

import math
import threading
import time
from collections.abc import Callable
from functools import cached_property
from ipaddress import IPv6Address, IPv6Network
from typing import Any, TypeVar

from lineo_processes.errors import OpenEOError

Found = TypeVar("Found")
_WINDOW_SECONDS = 300


def network(address: str) -> str:
    """What counts as one caller. With IPv6, a single machine has a whole /64 to choose from."""
    try:
        parsed = IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or IPv6Network((int(parsed), 64), strict=False))


class Guesses:
    def __init__(self, what: str) -> None:
        self._what = what
        # One at a time, or a burst would pass before any of it was counted.
        self._turn = threading.Lock()

    def make(self, guess: Callable[[], Found], most: dict[tuple[str, ...], int]) -> Found:
        """What `guess` gives. If that is false, it counts against each key, which allows `most` of those."""
        from limits import RateLimitItemPerSecond

        limits = [(RateLimitItemPerSecond(count, _WINDOW_SECONDS), *key) for key, count in most.items()]
        with self._turn:
            for limit in limits:
                if not self._limiter.test(*limit):
                    wait = math.ceil(self._limiter.get_window_stats(*limit).reset_time - time.time())
                    # Not 429, on which the Python client would retry, and then hide this message.
                    message = f"Too many {self._what}. Try again in {wait} seconds."
                    raise OpenEOError("CredentialsInvalid", message)
            if not (found := guess()):
                for limit in limits:
                    self._limiter.hit(*limit)
            return found

    @cached_property
    def _limiter(self) -> Any:
        """Made at first use, since it starts a thread, which the supervisor must not have."""
        from limits.storage import MemoryStorage
        from limits.strategies import FixedWindowRateLimiter

        return FixedWindowRateLimiter(MemoryStorage())
