"""Context and users' facts, numbered alike in every partition."""

from typing import Any

import numpy as np
import polars as pl
from pyspark import RDD

from corate.data.events import Events
from corate.data.facts import Facts
from corate.data.ids import Ids
from corate.data.ratings import ReadAs
from corate.reading.options import Options
from corate.reading.rows.context import ContextTally, facts_of
from corate.reading.users import no_user_described, read_some_users, say_users_read
from corate.spark.parts import Part
from corate.spark.tasks import each, fold


def _joined(first: list[ContextTally], second: list[ContextTally]) -> list[ContextTally]:
    return list(map(ContextTally.join, first, second))


def _ensure_some_described(parts: RDD, described: pl.Series) -> None:
    shared = parts.context.broadcast(described)

    def look(part: Part) -> tuple[bool, pl.Series]:
        named = part.users.drop_nulls()
        return bool(len(named) and Ids(named).find_all(shared.value).max() >= 0), named.head(1)

    matches, examples = zip(*each(parts, look).collect(), strict=True)
    if not any(matches) and len(logged := pl.concat(examples)):
        raise no_user_described(described, logged)


def learn_facts(parts: RDD, users: Any, read_as: ReadAs, options: Options) -> Facts:
    """Return the facts that one machine would find in a log and any table of `users`."""
    facts = facts_of(fold(each(parts, Part.tallies), _joined) or [], options)
    if users is None:
        return facts
    table = read_some_users(users, read_as, options.encoding)
    _ensure_some_described(parts, table["user"])
    facts = facts.with_users_table(table)
    say_users_read(table, facts)
    return facts


def with_facts(parts: RDD, facts: Facts, in_order: bool = False) -> RDD:
    shared = parts.context.broadcast(facts)
    return each(parts, lambda part: part.with_facts(shared.value, in_order))


def no_events(width: int, facts: Facts) -> Events | None:
    """Return the log that tells a model on the driver that the partitions' events have facts, if they do."""
    if not facts.columns:
        return None
    return Events.empty(0, width)._replace(facts=np.zeros((0, len(facts.columns)), np.uint16))
