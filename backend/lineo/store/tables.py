"""The tables as they are now. A change here needs a migration, and a test compares the two."""

from sqlalchemy import JSON, Boolean, Column, Float, ForeignKey, Index, Integer, MetaData, String, Table, Text

metadata = MetaData()
ADMIN = "admin"  # the first account

# Times are seconds since 1970, which every database stores and compares alike.
users = Table(
    "users",
    metadata,
    Column("name", String, primary_key=True),
    Column("password_hash", String, nullable=False),
    Column("allow_udf", Boolean, nullable=False, default=False),
)

processes = Table(
    "processes",
    metadata,
    Column("owner", ForeignKey("users.name", ondelete="CASCADE"), primary_key=True),
    Column("id", String, primary_key=True),
    Column("process", JSON, nullable=False),
)

tokens = Table(
    "tokens",
    metadata,
    Column("sha256", String, primary_key=True),
    Column("owner", ForeignKey("users.name", ondelete="CASCADE"), nullable=False),
    Column("expires", Float, nullable=False),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", String, primary_key=True),
    Column("owner", ForeignKey("users.name"), nullable=False),
    Column("lane", String, nullable=False),  # batch or sync
    Column("title", Text),
    Column("description", Text),
    Column("plan", Text),
    Column("budget", Float),
    Column("options", JSON, nullable=False),
    Column("log_level", String, nullable=False),
    Column("status", String, nullable=False),
    Column("progress", Float, nullable=False),
    Column("error", JSON(none_as_null=True)),
    Column(
        "attempt", Integer, nullable=False
    ),  # rises with each start, and fences off earlier workers and links
    Column("interruptions", Integer, nullable=False),  # since the user last started it
    Column("worker", String),
    Column("lease", Float),  # when the worker is taken for dead
    Column("stopping", Boolean, nullable=False),
    Column("created", Float, nullable=False),
    Column("updated", Float, nullable=False),
    Column("queued", Float),
    Column("started", Float),
    Column("usage", JSON(none_as_null=True)),
    Index("jobs_in_line", "status", "lane", "queued"),
    Index("jobs_by_owner", "owner", "lane", "created", "id"),
)

# A job's process may take megabytes. In the job's row, each heartbeat would write it again.
graphs = Table(
    "graphs",
    metadata,
    Column("job", ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    Column("process", Text, nullable=False),  # JSON, which is passed on without being parsed
)

logs = Table(
    "logs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("job", ForeignKey("jobs.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("time", Float, nullable=False),
    Column("level", String, nullable=False),
    Column("message", Text, nullable=False),
    Column("details", JSON, nullable=False),  # further fields of an openEO log entry
    sqlite_autoincrement=True,  # ids are offsets, so they must not come again
)

# The files that a finished job goes back to, and those that it wrote.
lineage = Table(
    "lineage",
    metadata,
    Column("job", ForeignKey("jobs.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("attempt", Integer, nullable=False),
    Column("path", Text, nullable=False, index=True),
    Column("sha256", String, index=True),
    Column("is_output", Boolean, nullable=False),
)
