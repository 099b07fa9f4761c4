"""`--limit`, for each command that runs graphs."""

import os

import click

from lineo_processes.errors import listing
from lineo_processes.limits import LIMITS, PREFIX


def _set(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> None:
    """Checks the variables too, so that a mistake shows at the start and not in some job."""
    for name, _, text in (each.partition("=") for each in given):
        if name not in LIMITS or not text:
            raise click.BadParameter(f"it must be NAME=VALUE, with one of {listing(LIMITS, len(LIMITS))}.")
        os.environ[LIMITS[name].variable] = text
    known = {limit.variable: limit for limit in LIMITS.values()}
    for variable in (name for name in os.environ if name.startswith(PREFIX)):
        if variable not in known:
            raise click.ClickException(f"{variable} is none of the limits {listing(LIMITS, len(LIMITS))}.")
        try:
            _ = known[variable].value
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
