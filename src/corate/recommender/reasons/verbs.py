"""The words that reasons use for what a person did."""

import re
from functools import lru_cache
from typing import NamedTuple

from corate.data.kinds import EventKind, kind_key
from corate.data.ratings import Ratings


class Verb(NamedTuple):
    past: str  # with a place for the item
    habit: str = ""  # the present tense, for what people do again and again
    names: str = ""  # a pattern for the kinds of event that it describes


# The keys are the values of `because_kind`. The first pattern that matches decides.
VERBS = {
    "bought": Verb(
        "bought {}", "buy", r"purchas|buy|bought|order|transact|sale|sold|pa(id|y)|complet|deliver|ship|fulfil"
    ),
    "saved": Verb("saved {}", names=r"wish|watch(list|later)|bookmark|save|fav|collect"),
    "carted": Verb("put {} in your cart", names=r"cart|basket|bag|atc|checkout"),
    "liked": Verb("liked {}", names=r"lik(e|ed)|love|thumb|upvote"),
    "rated": Verb("rated {}", names=r"rat(e|ing)|review"),
    "played": Verb("played {}", "play", r"play|listen|stream"),
    "watched": Verb("watched {}", "watch", r"watch"),
    "read": Verb("read {}", "read", r"^read"),
    "viewed": Verb("viewed {}", "view", r"view|click|pv|visit|brows|detail"),
    "chose": Verb("chose {}", "choose"),
    "in-cart": Verb("have {} in your cart"),
}
_INTEREST = ("saved", "carted", "viewed")


@lru_cache(1024)
def verb_of(kind: EventKind, default: str) -> str:
    """Return the verb for a kind of event. A goal with another name takes the data's own."""
    fitting = [verb for verb in VERBS if VERBS[verb].names and (kind.role == "goal" or verb in _INTEREST)]
    found = (verb for verb in fitting if re.search(VERBS[verb].names, kind_key(kind.name)))
    return next(found, default if kind.role == "goal" else "viewed")


def data_verb(ratings: Ratings) -> str:
    """Return what a row of the data says that its user did."""
    data = ratings.feedback
    if data.scale.kind == "ratings":
        return "liked"
    if ratings.verb in VERBS:
        return ratings.verb
    return "bought" if data.shape.baskets else "chose"


def own_sentence(verb: str, count: int, gap: int) -> str:
    """Say why a user's own item is listed, which they had `count` times, `gap` days apart."""
    past, habit, _ = VERBS[verb]
    if habit and count >= 3 and gap:
        return f"you {habit} this about every {f'{gap:,} days' if gap > 1 else 'day'}"
    if habit and count == 2 and gap:  # with dates, the count is of days, and a day may hold many orders
        return f"you {past.format('this')} on two different days"
    if habit and count >= 2:
        return f"you {past.format('this')} {'twice' if count == 2 else f'{count:,} times'}"
    return f"you {past.format('this')} before"
