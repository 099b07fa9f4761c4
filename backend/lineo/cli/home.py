"""How a command finds a server's home."""

import os
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click
import platformdirs

from lineo.cli.folders import FOLDER
from lineo.cli.settings import setting


def _database(context: click.Context, option: click.Parameter, url: str | None) -> str | None:
    os.environ.pop("LINEO_DATABASE", None)  # no child needs it, and it may hold a password
    return url


home_option = setting(
    "--home",
    type=FOLDER,
    default=lambda: platformdirs.user_data_path("lineo"),
    show_default="the user data folder",
    help="Where the database, the signing key and the results are kept.",
)
database_option = setting(
    "--database",
    metavar="URL",
    show_default="SQLite, in the home",
    callback=_database,
    help="The PostgreSQL that belongs to the home, as postgresql://USER:PASSWORD@HOST/NAME.",
)


def pass_home(command: Callable[..., None]) -> Callable[..., None]:
    """The command gets a `Home` that exists: a mistyped folder must not pass for an empty server."""

    @home_option
    @database_option
    @wraps(command)
    def opened(home: Path, database: str | None, **given: Any) -> None:
        from lineo.store.home import Home

        if not (found := Home(home, database)).exists():
            raise click.ClickException(f"'{home}' is not the home folder of a server.")
        command(home=found.prepare(), **given)

    return opened
