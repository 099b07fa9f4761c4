"""Links are made from the Host header, so it must be a name that this server knows to be its own.

That also shuts out a web page whose own name has been pointed at this machine. Flask's `TRUSTED_HOSTS`
takes no IPv6 address, and cannot follow the address that a request came in on.
"""

import socket

from flask import request
from werkzeug.sansio.utils import host_is_trusted

from lineo.auth.settings import host_name
from lineo_processes.errors import OpenEOError

SENT_HOST = "lineo.sent_host"  # in the environ, where a public URL has replaced the header
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def check_host(trusted: tuple[str, ...]) -> None:
    """Any port will do, since tunnels and containers map it."""
    sent = request.environ.get(SENT_HOST, request.environ.get("HTTP_HOST"))
    if sent is None:  # HTTP/1.0, as some health checks speak it. Links then have the socket's address.
        return
    # Behind a proxy it makes no link, and containers' names may have signs that Werkzeug refuses.
    if not host_is_trusted(sent.replace("_", "-") if SENT_HOST in request.environ else sent):
        raise OpenEOError("BadRequest", "The Host header must be a name or an address, and maybe a port.")
    name, connection = host_name(sent), request.environ.get("gunicorn.socket")
    own = [*_LOOPBACK, socket.gethostname().lower(), *(connection.getsockname()[:1] if connection else ())]
    if name not in (*own, *map(host_name, trusted)):
        raise OpenEOError(
            "BadRequest",
            f"This server does not answer to the name '{name:.255}'. Its operator can allow that name with "
            "--trusted-host, or LINEO_TRUSTED_HOST.",
        )
