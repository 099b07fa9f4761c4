"""Running totals of the attempts at jobs. They name no job, so they stay when jobs are deleted."""

import math
from collections.abc import Sequence

from sqlalchemy import Connection, Row, select

from lineo.store.database import upsert
from lineo.store.tables import tallies

BOUNDS = (0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000, 10_000, 30_000, math.inf)  # of run times, in seconds
INTERRUPTED = "interrupted"  # the outcome of an attempt after which the job starts again


def count(connection: Connection, lane: str, outcome: str, code: str, waited: float, ran: float) -> None:
    """In the transaction that ends the attempt, so that it counts exactly once."""
    sums = {"attempts": 1, "waited": max(waited, 0), "ran": max(ran, 0)}
    row = {"lane": lane, "outcome": outcome, "code": code, "bound": next(b for b in BOUNDS if ran <= b)}
    new = upsert(connection, tallies)
    added = {name: tallies.c[name] + new.excluded[name] for name in sums}
    connection.execute(new.on_conflict_do_update(index_elements=list(row), set_=added), row | sums)


def totals(connection: Connection) -> Sequence[Row]:
    return connection.execute(select(tallies)).all()
