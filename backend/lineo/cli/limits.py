"""`--limit`, for each command that runs graphs."""

import os

import click

from lineo_processes.errors import listing
from lineo_processes.limits import LIMITS, PREFIX, check_settings


def _set(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> None:
    for name, _, text in (each.partition("=") for each in given):
        if name not in LIMITS or not text:
            raise click.BadParameter(f"it must be NAME=VALUE, with one of {listing(LIMITS, len(LIMITS))}.")
        os.environ[LIMITS[name].variable] = text
    try:
        check_settings()
    except ValueError as error:
        raise click.ClickException(str(error)) from None


limit_option = click.option(
    "--limit",
    multiple=True,
    metavar="NAME=VALUE",
    expose_value=False,
    callback=_set,
    help=f"Change a limit, as {PREFIX}NAME does. May be repeated. The names: {', '.join(LIMITS)}.",
)
