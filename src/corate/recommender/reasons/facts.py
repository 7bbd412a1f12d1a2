"""Reasons that name a fact about the request or the user."""

from typing import TYPE_CHECKING

from corate.arrays import Ints
from corate.data.facts import Facts
from corate.data.interactions import Profiles
from corate.recommender.ranking.newcomers import Newcomers

if TYPE_CHECKING:
    from corate.recommender.reasons.reasoner import Reasons


def tell_facts(
    found: "Reasons", newcomers: Newcomers, facts: Facts, profiles: Profiles, rows: Ints, items: Ints
) -> None:
    """Name the fact under which a newcomer's item is clearly more popular than it is with everyone."""
    assert profiles.facts is not None
    for row in newcomers.rows.tolist():
        start, stop = rows.searchsorted([row, row + 1])
        places = newcomers.strongest_facts(profiles.slice(row, row + 1), items[start:stop])
        for at, place in enumerate(places, start):
            if place >= 0:
                column = facts.columns[place]
                value = column.label(int(profiles.facts[row, place]))
                found.texts[at], found.kinds[at] = f"popular with people whose {column.name} is {value}", "context"
            elif not newcomers.is_now and found.kinds[at] == "trending":
                found.texts[at], found.kinds[at] = "popular with other users", "popular"
