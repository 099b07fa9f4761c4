"""Carries `requests` to a WSGI application by calling it, with no socket."""

import io
from collections.abc import Iterable
from typing import IO, Any
from urllib.parse import urlsplit
from wsgiref.types import WSGIApplication

from requests import PreparedRequest, Response
from requests.adapters import HTTPAdapter
from urllib3 import HTTPResponse
from werkzeug.test import EnvironBuilder, run_wsgi_app
from werkzeug.wsgi import FileWrapper

_PIECE_BYTES = 2**20


class Transport(HTTPAdapter):
    def __init__(self, application: WSGIApplication) -> None:
        super().__init__()
        self._application = application

    def send(self, request: PreparedRequest, *_: Any, **__: Any) -> Response:
        url, method = urlsplit(str(request.url)), request.method or "GET"
        body: Any = request.body
        is_whole = isinstance(body, bytes | str | None)
        environ = EnvironBuilder(
            url.path,
            f"{url.scheme}://{url.netloc}",
            url.query,
            method,
            headers=list(request.headers.items()),  # type: ignore[arg-type]
            data=body if is_whole else None,
            environ_overrides={"wsgi.file_wrapper": _in_pieces},
        ).get_environ()
        if not is_whole:  # an upload, from a file or in chunks
            environ["wsgi.input"] = body if hasattr(body, "read") else io.BufferedReader(_Body(body))
            environ["wsgi.input_terminated"] = True
            environ["CONTENT_LENGTH"] = request.headers.get("Content-Length", "")
        pieces, status, headers = run_wsgi_app(self._application, environ)
        code, _space, reason = status.partition(" ")
        raw = HTTPResponse(
            io.BufferedReader(_Body(pieces)),
            dict(headers),
            int(code),
            reason=reason,
            preload_content=False,
            request_method=method,
        )
        return self.build_response(request, raw)


def _in_pieces(file: IO[bytes], _: int) -> FileWrapper:
    return FileWrapper(file, _PIECE_BYTES)


class _Body(io.RawIOBase):
    """A body as a file. It holds one piece at a time."""

    def __init__(self, pieces: Iterable[bytes]) -> None:
        self._source, self._pieces, self._piece = pieces, filter(None, pieces), io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := self._piece.readinto(buffer):
            return count
        self._piece = io.BytesIO(next(self._pieces, b""))
        return self._piece.readinto(buffer)

    def close(self) -> None:
        if not self.closed and hasattr(self._source, "close"):
            self._source.close()
        super().close()
