"""What every view needs: the services, and the caller's own things."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

from flask import current_app, g

from lineo.api.turns import Turns
from lineo.auth.accounts import Accounts
from lineo.catalog.folders import Catalog
from lineo.jobs.desk import Desk
from lineo.jobs.holds import Holds
from lineo.jobs.job import Job
from lineo.jobs.tiles import Tiles
from lineo.sources.access import Access
from lineo.store.files import DEFAULT_QUOTA, UserFiles
from lineo.store.home import Home
from lineo.store.signing import Links


@dataclass(frozen=True)
class Services:
    home: Home
    catalog: Catalog
    accounts: Accounts
    desk: Desk
    links: Links
    access: Callable[[str], Access]  # what the graphs of this user may do
    quota: int = DEFAULT_QUOTA  # in bytes, for each user's files
    holds: Holds = field(default_factory=Holds)
    turns: Turns = field(default_factory=Turns)

    @cached_property
    def tiles(self) -> Tiles:
        return Tiles(self.home, self.catalog, self.desk, self.access)


def services() -> Services:
    return current_app.extensions["lineo"]


def own_job(job_id: str) -> Job:
    return services().desk.get(g.user, job_id)


def own_files() -> UserFiles:
    return UserFiles(services().home.uploads(g.user), services().quota)


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
