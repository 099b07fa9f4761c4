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

# Programs that log in with a secret.
clients = Table(
    "clients",
    metadata,
    Column("id", String, primary_key=True),
    Column("owner", ForeignKey("users.name", ondelete="CASCADE"), nullable=False),
    Column("sha256", String, nullable=False),  # of its secret
)

# Device codes, authorisation codes and refresh tokens.
vouchers = Table(
    "vouchers",
    metadata,
    Column("sha256", String, primary_key=True),
    Column("kind", String, nullable=False),
    Column("client", String, nullable=False),
    Column("owner", ForeignKey("users.name", ondelete="CASCADE")),
    Column("user_code", String, index=True),  # hashed too
    Column("scope", String, nullable=False),
    Column("code_challenge", String),
    Column("redirect_uri", Text),
    Column("nonce", Text),
    Column("expires", Float, nullable=False, index=True),
)

tokens = Table(
    "tokens",
    metadata,
    Column("sha256", String, primary_key=True),
    Column("owner", ForeignKey("users.name", ondelete="CASCADE"), nullable=False),
    Column("client", ForeignKey("clients.id", ondelete="CASCADE")),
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

services = Table(
    "services",
    metadata,
    Column("id", String, primary_key=True),
    Column("owner", ForeignKey("users.name", ondelete="CASCADE"), nullable=False, index=True),
    Column("key", String, nullable=False),  # in the URL of its tiles
    Column("revision", String, nullable=False),  # new with each process or configuration
    Column("title", Text),
    Column("description", Text),
    Column("process", JSON, nullable=False),
    Column("configuration", JSON, nullable=False),
    Column("attributes", JSON, nullable=False),
    Column("enabled", Boolean, nullable=False),
    Column("log_level", String, nullable=False),
    Column("created", Float, nullable=False),
)

service_logs = Table(
    "service_logs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("service", ForeignKey("services.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("time", Float, nullable=False),
    Column("level", String, nullable=False),
    Column("message", Text, nullable=False),
    Column("code", String),
    sqlite_autoincrement=True,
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
