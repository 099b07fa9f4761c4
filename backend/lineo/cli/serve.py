"""`lineo serve`."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import click
import platformdirs

from lineo.auth.settings import Login
from lineo.cli.folders import DATA, FOLDER, check_apart
from lineo.cli.importing import long_imports
from lineo.cli.limits import limit_option
from lineo.cli.login import login_options
from lineo.cli.scheduler import scheduler_option
from lineo.memory import budget

home_option = click.option(
    "--home",
    type=FOLDER,
    envvar="LINEO_HOME",
    show_envvar=True,
    default=lambda: platformdirs.user_data_path("lineo"),
    show_default="the user data folder",
    help="Where the database, the signing key and the results are kept.",
)


def _database(context: click.Context, option: click.Parameter, url: str | None) -> str | None:
    os.environ.pop("LINEO_DATABASE", None)  # no child needs it, and it may hold a password
    return url


database_option = click.option(
    "--database",
    metavar="URL",
    envvar="LINEO_DATABASE",
    show_envvar=True,
    show_default="SQLite, in the home",
    callback=_database,
    help="The PostgreSQL that belongs to the home, as postgresql://USER:PASSWORD@HOST/NAME.",
)


# Set as the variable, which every process that records a run inherits.
organisation_option = click.option(
    "--organisation",
    envvar="LINEO_ORGANISATION",
    show_envvar=True,
    expose_value=False,
    callback=lambda _, __, name: name and os.environ.update(LINEO_ORGANISATION=name),
    help="On whose behalf runs are made, for their provenance.",
)


def _size(context: click.Context, option: click.Parameter, given: str | None) -> int | None:
    try:
        return None if given is None else budget(given)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


memory_option = click.option(
    "--memory",
    metavar="SIZE",
    envvar="LINEO_MEMORY",
    show_envvar=True,
    show_default="a share of the machine's",
    callback=_size,
    help="The memory that one job may take for its data, such as 4GB.",
)


class _PublicUrl(click.ParamType):
    name = "url"

    def convert(self, value: str, option: click.Parameter | None, context: click.Context | None) -> str:
        from pydantic import HttpUrl

        with suppress(ValueError):
            # Normalised as browsers do it, since clients compare it as text.
            if re.fullmatch(r"https?://[^/@]+(/[\w.~-]+)*/?", url := str(HttpUrl(value))):
                return url
        self.fail(
            "it must be http(s)://HOST[:PORT][/PATH], with a PATH that needs no escapes.", option, context
        )


class _Bytes(click.ParamType):
    name = "size"

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> int:
        import pydantic

        try:
            return int(pydantic.TypeAdapter(pydantic.ByteSize).validate_python(value))
        except ValueError:
            self.fail(f"'{value}' is no size such as 500MB or 10GB.", param, ctx)


class _Days(click.ParamType):
    name = "days"

    def convert(self, value: float, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if not 0 < (days := click.FLOAT.convert(value, param, ctx)) < 10**6:
            self.fail("it must be more than 0. Leave it out to keep all jobs.", param, ctx)
        return days


def setting(name: str, kind: click.ParamType, default: object, help: str) -> Callable:
    variable = "LINEO_" + name.upper().replace("-", "_")
    return click.option(f"--{name}", type=kind, default=default, envvar=variable, show_envvar=True, help=help)


allow_option = click.option(
    "--allow",
    "allowed",
    multiple=True,
    metavar="HOST[:PORT]|s3://BUCKET",
    envvar="LINEO_ALLOW",
    show_envvar=True,
    help="A private host that graphs may read, or a bucket to use AWS credentials for. May be repeated.",
)
drain_option = setting("drain", click.IntRange(0, 10**9), 25, "Seconds that running jobs get after SIGTERM.")


@click.command()
@click.argument("data", nargs=-1, required=True, type=DATA, envvar="LINEO_DATA")
@home_option
@database_option
@setting("host", click.STRING, "127.0.0.1", "The address to listen on.")
@setting("port", click.IntRange(0, 65535), 8000, "The port to listen on; 0 takes a free one.")
@setting("public-url", _PublicUrl(), None, "The URL that users reach, if it is that of a proxy.")
@setting("workers", click.IntRange(0, 256), 2, "How many batch jobs run at once.")
@setting("link-lifetime", click.IntRange(1, 10**9), 7 * 86400, "For how many seconds a signed URL works.")
@allow_option
@setting("quota", _Bytes(), "10GB", "How much each user may upload.")
@drain_option
@setting("retention", _Days(), None, "After how many days an ended job is deleted. By default none is.")
@login_options
@limit_option
@memory_option
@organisation_option
@scheduler_option
def serve(
    data: tuple[Path, ...],
    home: Path,
    database: str | None,
    host: str,
    port: int,
    public_url: str | None,
    workers: int,
    link_lifetime: int,
    allowed: tuple[str, ...],
    quota: int,
    drain: int,
    retention: float | None,
    login: Login,
    memory: int | None,
) -> None:
    """Serve the files and folders in DATA as openEO collections.

    The first account is 'admin'. Its password is LINEO_PASSWORD, or is made up and shown at the first start.
    """
    with long_imports():
        from lineo.server import supervisor
        from lineo.server.settings import Settings

    check_apart("--home", home, data)
    password = os.environ.pop("LINEO_PASSWORD", None)
    memory = budget(memory, jobs=workers + max(workers, 1))
    settings = Settings(
        data,
        home,
        host,
        port,
        public_url,
        workers,
        link_lifetime,
        allowed,
        password,
        login,
        memory,
        quota,
        database=database,
        drain=drain,
        retention=retention,
    )
    supervisor.serve(settings, click.echo)
