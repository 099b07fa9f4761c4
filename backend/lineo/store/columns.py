"""Column types and expressions that mean the same in SQLite and in PostgreSQL."""

import json
from typing import Any

from sqlalchemy import BigInteger, Dialect, Double, Integer, Text, TypeDecorator
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from lineo.record import as_json

Serial = BigInteger().with_variant(Integer, "sqlite")  # SQLite counts up only in a column of that name
MOST_ROWS = 2**31 - 1  # that a LIMIT can name


class String(TypeDecorator[str]):
    """Any text, stored with Python's escapes. PostgreSQL refuses NUL, and both refuse a lone surrogate."""

    impl = Text().with_variant(Text(collation="C"), "postgresql")  # sorted alike, whatever the locale
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.encode("unicode_escape").decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.encode().decode("unicode_escape")


class Json(TypeDecorator[Any]):
    """As text, since PostgreSQL's own types refuse NaN."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else as_json(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else json.loads(value)


class _Now(FunctionElement[float]):
    type = Double()
    inherit_cache = True


@compiles(_Now, "sqlite")
def _now_in_sqlite(*_: Any, **__: Any) -> str:
    return "seconds_now()"  # `database.py` defines it


@compiles(_Now, "postgresql")
def _now_in_postgresql(*_: Any, **__: Any) -> str:
    return "date_part('epoch', statement_timestamp())"


NOW = _Now()  # seconds since 1970 by the database's clock, the only one that all hosts share
