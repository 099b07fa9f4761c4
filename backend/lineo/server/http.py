"""Runs the API under gunicorn."""

import gc
import socket
from collections.abc import Callable
from wsgiref.types import WSGIApplication

from gunicorn.app.base import BaseApplication

from lineo.server.proxy import addressed_as

# One process, because requests only wait: for the database, a file or a worker.
_SETTINGS = {"workers": 1, "worker_class": "gthread", "threads": 256, "loglevel": "warning", "timeout": 120}


class _Gunicorn(BaseApplication):
    def __init__(self, listener: socket.socket, create_app: Callable[[], WSGIApplication]) -> None:
        self._bind, self.load = f"fd://{listener.fileno()}", create_app
        super().__init__()

    def load_config(self) -> None:
        for name, value in {**_SETTINGS, "bind": self._bind, "control_socket_disable": True}.items():
            self.cfg.set(name, value)


def serve_http(
    listener: socket.socket, create_app: Callable[[], WSGIApplication], public_url: str | None
) -> None:
    gc.set_threshold(100_000)  # or a graph with many polygons is walked again and again as it is parsed
    _Gunicorn(listener, lambda: addressed_as(public_url, create_app()) if public_url else create_app()).run()
