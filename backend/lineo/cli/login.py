"""The options of `lineo serve` that say how people come in."""

from collections.abc import Callable
from functools import wraps
from typing import Any
from urllib.parse import urlsplit

import click

from lineo.auth.settings import Login
from lineo.cli.settings import setting

# By the field of `Login`: the option, what it takes, and its help.
_OPTIONS = {
    "redirect_urls": ("redirect-url", "URL", "A web page that may log users in."),
    "hosts": ("trusted-host", "NAME", "A further name or address by which users reach the server."),
    "issuer": ("oidc-issuer", "URL", "An outside OpenID provider whose tokens are accepted."),
    "audience": ("oidc-audience", "TEXT", "The audience that its tokens must name."),
    "admitted": ("oidc-allow", "CLAIM=VALUE", "Who of its users may enter; * stands for any text."),
    "client": ("oidc-client", "ID", "A public client there, which makes it the default provider."),
    "scopes": ("oidc-scope", "SCOPE", "A further scope that clients must ask it for."),
}


def login_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command gets them all as `login`."""

    @wraps(command)
    def gathered(**given: Any) -> None:
        named = given.get("host"), urlsplit(given.get("public_url") or "").netloc
        given["hosts"] += tuple(filter(None, named))
        try:
            login = Login(**{field: given.pop(field) for field in _OPTIONS})
        except ValueError as error:
            raise click.ClickException(str(error)) from None
        command(login=login, **given)

    for field, (name, metavar, help) in reversed(_OPTIONS.items()):
        multiple = getattr(Login, field) == ()
        setting(
            f"--{name}",
            field,
            metavar=metavar,
            multiple=multiple,
            help=help + " May be repeated." * multiple,
        )(gathered)
    return gathered
