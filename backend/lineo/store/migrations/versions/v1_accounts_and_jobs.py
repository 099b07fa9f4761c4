"""Accounts, tokens, stored processes, jobs, their logs and their lineage."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Integer, Text

revision = "1"
down_revision = None

String = Text().with_variant(Text(collation="C"), "postgresql")
Serial = BigInteger().with_variant(Integer, "sqlite")


def upgrade() -> None:
    _accounts()
    _jobs()
    _services()
    _records()


def _accounts() -> None:
    op.create_table(
        "users",
        Column("name", String, primary_key=True),
        Column("password_hash", String, nullable=False),
        Column("allow_udf", Boolean, nullable=False),
        Column("disabled", Boolean, nullable=False),
    )
    op.create_table(
        "processes",
        Column("owner", String, ForeignKey("users.name", ondelete="CASCADE"), primary_key=True),
        Column("id", String, primary_key=True),
        Column("process", Text, nullable=False),
    )
    op.create_table(
        "clients",
        Column("id", String, primary_key=True),
        Column("owner", String, ForeignKey("users.name", ondelete="CASCADE"), nullable=False),
        Column("sha256", String, nullable=False),
    )
    op.create_table(
        "vouchers",
        Column("sha256", String, primary_key=True),
        Column("kind", String, nullable=False),
        Column("client", String, nullable=False),
        Column("owner", String, ForeignKey("users.name", ondelete="CASCADE")),
        Column("user_code", String, index=True),
        Column("scope", String, nullable=False),
        Column("code_challenge", String),
        Column("redirect_uri", String),
        Column("nonce", String),
        Column("expires", Double, nullable=False, index=True),
    )
    op.create_table(
        "tokens",
        Column("sha256", String, primary_key=True),
        Column("owner", String, ForeignKey("users.name", ondelete="CASCADE"), nullable=False),
        Column("client", String, ForeignKey("clients.id", ondelete="CASCADE")),
        Column("refresh", String, ForeignKey("vouchers.sha256", ondelete="CASCADE"), index=True),
        Column("expires", Double, nullable=False),
    )


def _jobs() -> None:
    op.create_table(
        "jobs",
        Column("id", String, primary_key=True),
        Column("owner", String, ForeignKey("users.name"), nullable=False),
        Column("lane", String, nullable=False),
        Column("title", String),
        Column("description", String),
        Column("plan", String),
        Column("budget", Double),
        Column("options", Text, nullable=False),
        Column("log_level", String, nullable=False),
        Column("status", String, nullable=False),
        Column("progress", Double, nullable=False),
        Column("error", Text),
        Column("attempt", Integer, nullable=False),
        Column("interruptions", Integer, nullable=False),
        Column("desertions", Integer, nullable=False),
        Column("worker", String),
        Column("lease", Double),
        Column("stopping", Boolean, nullable=False),
        Column("created", Double, nullable=False),
        Column("updated", Double, nullable=False),
        Column("queued", Double),
        Column("started", Double),
        Column("usage", Text),
    )
    op.create_index("jobs_in_line", "jobs", ["status", "lane", "queued"])
    op.create_index("jobs_by_owner", "jobs", ["owner", "lane", "created", "id"])
    op.create_table(
        "leftovers", Column("id", Serial, primary_key=True), Column("job", String, nullable=False)
    )
    op.create_table(
        "graphs",
        Column("job", String, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
        Column("process", Text, nullable=False),
    )
    op.create_table(
        "logs",
        Column("id", Serial, primary_key=True),
        Column("job", String, ForeignKey("jobs.id", ondelete="CASCADE"), nullable=False, index=True),
        Column("time", Double, nullable=False),
        Column("level", String, nullable=False),
        Column("message", String, nullable=False),
        Column("details", Text, nullable=False),
        sqlite_autoincrement=True,
    )


def _services() -> None:
    op.create_table(
        "services",
        Column("id", String, primary_key=True),
        Column("owner", String, ForeignKey("users.name", ondelete="CASCADE"), nullable=False, index=True),
        Column("key", String, nullable=False),
        Column("revision", String, nullable=False),
        Column("title", String),
        Column("description", String),
        Column("process", Text, nullable=False),
        Column("configuration", Text, nullable=False),
        Column("attributes", Text, nullable=False),
        Column("enabled", Boolean, nullable=False),
        Column("log_level", String, nullable=False),
        Column("created", Double, nullable=False),
    )
    op.create_table(
        "service_logs",
        Column("id", Serial, primary_key=True),
        Column("service", String, ForeignKey("services.id", ondelete="CASCADE"), nullable=False, index=True),
        Column("time", Double, nullable=False),
        Column("level", String, nullable=False),
        Column("message", String, nullable=False),
        Column("code", String),
        sqlite_autoincrement=True,
    )


def _records() -> None:
    op.create_table(
        "lineage",
        Column("job", String, ForeignKey("jobs.id", ondelete="CASCADE"), nullable=False, index=True),
        Column("attempt", Integer, nullable=False),
        Column("path", String, nullable=False),
        Column("sha256", String, index=True),
        Column("is_output", Boolean, nullable=False),
    )
    op.create_index("lineage_by_path", "lineage", ["path"], postgresql_using="hash")
    op.create_table(
        "tallies",
        Column("lane", String, primary_key=True),
        Column("outcome", String, primary_key=True),
        Column("code", String, primary_key=True),
        Column("bound", Double, primary_key=True),
        Column("attempts", BigInteger, nullable=False),
        Column("waited", Double, nullable=False),
        Column("ran", Double, nullable=False),
    )
    op.create_table("homes", Column("id", String, primary_key=True))
