"""Options that a variable may give too: `--link-lifetime` is LINEO_LINK_LIFETIME.

Most go to their command as an argument. The `_inherited` ones and the limits go into the environment instead,
from where every process that runs graphs takes them.
"""

import os
import re
from collections.abc import Callable
from typing import Any

import click

from lineo.memory import budget
from lineo_processes.errors import listing
from lineo_processes.limits import LIMITS, PREFIX, check_settings


def setting(option: str, *parameter: str, **attributes: Any) -> Callable:
    variable = "LINEO_" + option.removeprefix("--").upper().replace("-", "_")
    return click.option(option, *parameter, envvar=variable, show_envvar=True, **attributes)


def _inherited(option: str, **attributes: Any) -> Callable:
    def export(context: click.Context, parameter: click.Parameter, value: str | None) -> None:
        if value is not None:
            os.environ[str(parameter.envvar)] = value

    return setting(option, expose_value=False, callback=export, **attributes)


def _address(text: str) -> str:
    """An empty one means no cluster."""
    if text and not re.fullmatch(r"((tcp|tls|ws|wss)://)?([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}", text):
        raise click.BadParameter(f"'{text}' is no address such as tcp://HOST:8786.")
    return text


def _budget(text: str) -> int:
    try:
        return budget(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _export_limits(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> None:
    """Checks the variables too, so that a mistake shows at the start and not in some job."""
    for name, _, text in (each.partition("=") for each in given):
        if name not in LIMITS or not text:
            raise click.BadParameter(f"it must be NAME=VALUE, with one of {listing(LIMITS, len(LIMITS))}.")
        os.environ[LIMITS[name].variable] = text
    try:
        check_settings()
    except ValueError as error:
        raise click.ClickException(str(error)) from None


_limit = click.option(
    "--limit",
    multiple=True,
    metavar="NAME=VALUE",
    expose_value=False,
    callback=_export_limits,
    help=f"Change a limit, as {PREFIX}NAME does. May be repeated. The names: {', '.join(LIMITS)}.",
)
_memory = setting(
    "--memory",
    type=_budget,
    metavar="SIZE",
    show_default="a share of the machine's",
    help="The memory that one job may take for its data, such as 4GB.",
)
_organisation = _inherited("--organisation", help="On whose behalf runs are made, for their provenance.")
_scheduler = _inherited(
    "--scheduler",
    type=_address,
    metavar="ADDRESS",
    help="A dask scheduler, such as tcp://HOST:8786, whose workers compute large jobs.",
)


def run_options(command: Callable) -> Callable:
    """For each command that runs graphs. Of these, it gets only `memory`."""
    return _limit(_memory(_organisation(_scheduler(command))))


allow_option = setting(
    "--allow",
    "allowed",
    multiple=True,
    metavar="HOST[:PORT]|s3://BUCKET",
    help="A private host that graphs may read, or a bucket to use AWS credentials for. May be repeated.",
)
drain_option = setting(
    "--drain", type=click.IntRange(0, 10**9), default=25, help="Seconds that running jobs get after SIGTERM."
)
