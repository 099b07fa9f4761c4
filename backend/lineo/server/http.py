"""Runs the API under gunicorn."""

import gc
import socket
from collections.abc import Callable
from wsgiref.types import WSGIApplication

from gunicorn.app.base import BaseApplication
from gunicorn.http.message import Request

from lineo.server.proxy import addressed_as

# One process, because requests only wait: for the database, a file or a worker.
_SETTINGS = {"workers": 1, "worker_class": "gthread", "threads": 256, "loglevel": "warning", "timeout": 120}
_DRAINED_BYTES = 2**16  # the most that gunicorn skips of a body that was not read


class _Gunicorn(BaseApplication):
    def __init__(self, listener: socket.socket, create_app: Callable[[], WSGIApplication]) -> None:
        self._bind, self.load = f"fd://{listener.fileno()}", create_app
        super().__init__()

    def load_config(self) -> None:
        for name, value in {**_SETTINGS, "bind": self._bind, "control_socket_disable": True}.items():
            self.cfg.set(name, value)
        self.cfg.set("pre_request", _close_after_large_body)


def _close_after_large_body(_: object, request: Request) -> None:
    """If that is refused unread, gunicorn hangs up. Unless told so, a client would lose its next request."""
    headers = dict(request.headers)
    if "TRANSFER-ENCODING" in headers or int(headers.get("CONTENT-LENGTH", 0)) >= _DRAINED_BYTES:
        request.force_close()


def serve_http(
    listener: socket.socket, create_app: Callable[[], WSGIApplication], public_url: str | None
) -> None:
    gc.set_threshold(100_000)  # or a graph with many polygons is walked again and again as it is parsed
    _Gunicorn(listener, lambda: addressed_as(public_url, create_app()) if public_url else create_app()).run()
