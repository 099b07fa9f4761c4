"""The option that names a dask cluster."""

import os
import re

import click

from lineo.cluster import VARIABLE


def _set(context: click.Context, option: click.Parameter, address: str | None) -> None:
    """As the variable, which every process that runs jobs inherits. An empty one means no cluster."""
    if address and not re.fullmatch(r"((tcp|tls|ws|wss)://)?([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}", address):
        raise click.BadParameter(f"'{address}' is no address such as tcp://HOST:8786.")
    if address is not None:
        os.environ[VARIABLE] = address


scheduler_option = click.option(
    "--scheduler",
    metavar="ADDRESS",
    envvar=VARIABLE,
    show_envvar=True,
    expose_value=False,
    callback=_set,
    help="A dask scheduler, such as tcp://HOST:8786, whose workers compute large jobs.",
)
