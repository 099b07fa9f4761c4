from dataclasses import dataclass, field
from pathlib import Path

from lineo.auth.settings import Login


@dataclass(frozen=True)
class Settings:
    data: tuple[Path, ...]
    home: Path
    host: str
    port: int
    public_url: str | None  # as users reach the server, if that is through a proxy
    workers: int  # for batch jobs; synchronous requests get as many again
    link_lifetime: int  # in seconds
    allowed: tuple[str, ...]  # private hosts and S3 buckets that graphs may read
    password: str | None  # for admin
    login: Login
    memory: int  # in bytes, for each job
    quota: int  # in bytes, for each user's files
    database: str | None = field(repr=False, kw_only=True)  # the URL of a PostgreSQL, with its password
    drain: int = field(kw_only=True)  # seconds that running jobs get after SIGTERM
    retention: float | None = field(kw_only=True)  # days for which an ended job is kept
