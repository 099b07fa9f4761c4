"""Behind a proxy, makes each request look as its sender addressed it. Every link then follows."""

from collections.abc import Iterable
from urllib.parse import urlsplit
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment


def addressed_as(public_url: str, app: WSGIApplication) -> WSGIApplication:
    """The proxy may pass the URL's path on or take it off. Forwarded headers are not trusted."""
    url = urlsplit(public_url)
    prefix = url.path.rstrip("/")

    def readdressed(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if f"{environ['PATH_INFO']}/".startswith(f"{prefix}/"):
            environ["PATH_INFO"] = environ["PATH_INFO"].removeprefix(prefix) or "/"
        environ |= {"wsgi.url_scheme": url.scheme, "HTTP_HOST": url.netloc, "SCRIPT_NAME": prefix}
        return app(environ, start_response)

    return readdressed
