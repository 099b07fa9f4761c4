"""Behind a proxy, makes each request look as its sender addressed it. Every link then follows."""

from collections.abc import Iterable
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from lineo.api.hosts import SENT_HOST


def addressed_as(public_url: str, app: WSGIApplication) -> WSGIApplication:
    """The proxy may pass the URL's path on or take it off. No header has a say in the links."""
    url = urlsplit(public_url)
    prefix = url.path.rstrip("/")

    def readdressed(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if f"{environ['PATH_INFO']}/".startswith(f"{prefix}/"):
            environ["PATH_INFO"] = environ["PATH_INFO"].removeprefix(prefix) or "/"
        environ[SENT_HOST] = environ.get("HTTP_HOST")
        environ["REMOTE_ADDR"] = sender(environ["REMOTE_ADDR"], environ.get("HTTP_X_FORWARDED_FOR", ""))
        environ |= {"wsgi.url_scheme": url.scheme, "HTTP_HOST": url.netloc, "SCRIPT_NAME": prefix}
        return app(environ, start_response)

    return readdressed


def sender(peer: str, forwarded_for: str) -> str:
    """The proxy adds the last entry, and the rest is the sender's word. A public address is no proxy."""
    with suppress(ValueError):
        if not ip_address(peer).is_global:
            return str(ip_address(forwarded_for.rpartition(",")[2].strip()))
    return peer
