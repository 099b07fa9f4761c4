"""Accounts, tokens, stored processes, jobs, their logs and their lineage."""

from alembic import op
from sqlalchemy import JSON, Boolean, Column, Float, ForeignKey, Integer, String, Text

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "users",
        Column("name", String, primary_key=True),
        Column("password_hash", String, nullable=False),
        Column("allow_udf", Boolean, nullable=False),
    )
    op.create_table(
        "processes",
        Column("owner", String, ForeignKey("users.name", ondelete="CASCADE"), primary_key=True),
        Column("id", String, primary_key=True),
        Column("process", JSON, nullable=False),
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
        Column("redirect_uri", Text),
        Column("nonce", Text),
        Column("expires", Float, nullable=False, index=True),
    )
    op.create_table(
        "tokens",
        Column("sha256", String, primary_key=True),
        Column("owner", String, ForeignKey("users.name", ondelete="CASCADE"), nullable=False),
        Column("client", String, ForeignKey("clients.id", ondelete="CASCADE")),
        Column("expires", Float, nullable=False),
    )
    op.create_table(
        "jobs",
        Column("id", String, primary_key=True),
        Column("owner", String, ForeignKey("users.name"), nullable=False),
        Column("lane", String, nullable=False),
        Column("title", Text),
        Column("description", Text),
        Column("plan", Text),
        Column("budget", Float),
        Column("options", JSON, nullable=False),
        Column("log_level", String, nullable=False),
        Column("status", String, nullable=False),
        Column("progress", Float, nullable=False),
        Column("error", JSON),
        Column("attempt", Integer, nullable=False),
        Column("interruptions", Integer, nullable=False),
        Column("worker", String),
        Column("lease", Float),
        Column("stopping", Boolean, nullable=False),
        Column("created", Float, nullable=False),
        Column("updated", Float, nullable=False),
        Column("queued", Float),
        Column("started", Float),
        Column("usage", JSON),
    )
    op.create_index("jobs_in_line", "jobs", ["status", "lane", "queued"])
    op.create_index("jobs_by_owner", "jobs", ["owner", "lane", "created", "id"])
    op.create_table(
        "graphs",
        Column("job", String, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
        Column("process", Text, nullable=False),
    )
    op.create_table(
        "logs",
        Column("id", Integer, primary_key=True),
        Column("job", String, ForeignKey("jobs.id", ondelete="CASCADE"), nullable=False, index=True),
        Column("time", Float, nullable=False),
        Column("level", String, nullable=False),
        Column("message", Text, nullable=False),
        Column("details", JSON, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "services",
        Column("id", String, primary_key=True),
        Column("owner", String, ForeignKey("users.name", ondelete="CASCADE"), nullable=False, index=True),
        Column("key", String, nullable=False),
        Column("revision", String, nullable=False),
        Column("title", Text),
        Column("description", Text),
        Column("process", JSON, nullable=False),
        Column("configuration", JSON, nullable=False),
        Column("attributes", JSON, nullable=False),
        Column("enabled", Boolean, nullable=False),
        Column("log_level", String, nullable=False),
        Column("created", Float, nullable=False),
    )
    op.create_table(
        "service_logs",
        Column("id", Integer, primary_key=True),
        Column("service", String, ForeignKey("services.id", ondelete="CASCADE"), nullable=False, index=True),
        Column("time", Float, nullable=False),
        Column("level", String, nullable=False),
        Column("message", Text, nullable=False),
        Column("code", String),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "lineage",
        Column("job", String, ForeignKey("jobs.id", ondelete="CASCADE"), nullable=False, index=True),
        Column("attempt", Integer, nullable=False),
        Column("path", Text, nullable=False, index=True),
        Column("sha256", String, index=True),
        Column("is_output", Boolean, nullable=False),
    )
