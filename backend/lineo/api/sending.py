"""Sends a file, whole or as a range."""

import os
from pathlib import Path
from typing import IO

from flask import Response, request, send_file
from werkzeug.exceptions import RequestedRangeNotSatisfiable
from werkzeug.wsgi import FileWrapper, wrap_file

from lineo_processes.errors import OpenEOError


def sent(path: Path, media_type: str) -> Response:
    """The Python client asks for every file as a range, which Werkzeug would copy through Python."""
    request.environ.setdefault("wsgi.file_wrapper", _LargeReads)
    try:  # once, since an upload may replace it between a look at its length and the reading
        file = path.open("rb", buffering=0)
    except FileNotFoundError:
        raise OpenEOError("FileNotFound", f"The file '{path.name}' is gone from the server.") from None
    status = os.fstat(file.fileno())
    version = f"{status.st_ino}-{status.st_mtime_ns}-{status.st_size}"
    response = send_file(
        file,
        media_type,
        download_name=path.name,
        conditional=False,
        etag=version,
        last_modified=status.st_mtime,
    )
    response.content_length = status.st_size
    try:
        response.make_conditional(request, accept_ranges=True, complete_length=status.st_size)
    except RequestedRangeNotSatisfiable:
        file.close()
        raise
    if response.status_code == 206 and "gunicorn.socket" in request.environ:
        file.seek(response.content_range.start or 0)
        response.response = wrap_file(request.environ, file)  # gunicorn sends up to the Content-Length
    return response


class _LargeReads(FileWrapper):
    """With no server to send the file, it would be read 8 kB at a time."""

    def __init__(self, file: IO[bytes], _: int) -> None:
        super().__init__(file, 2**20)
