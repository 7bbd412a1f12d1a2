"""Whom a question is about: stored users, visitors, or a history kept elsewhere. All become profiles."""

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from corate.arrays import Ints
from corate.data.events import Events
from corate.data.facts import context_of, latest_known
from corate.data.ids import Ids, as_ids, id_text, typed_like, valid_text
from corate.data.interactions import Interactions, Moment, Profiles
from corate.data.ratings import Ratings
from corate.errors import CorateError
from corate.progress import log
from corate.reading.reader import read_events
from corate.recommender.catalog.lookup import Catalog
from corate.recommender.histories.builder import HistoryBuilder
from corate.recommender.histories.given import rows_of
from corate.recommender.histories.history import History
from corate.recommender.histories.stored import StoredUsers, taken
from corate.recommender.histories.values import checked_value
from corate.recommender.request.checks import as_list
from corate.wording import counted

NOBODY = pl.Series("user", [None], pl.String)
_MOST_NAMED = 5


class People(NamedTuple):
    ids: pl.Series
    profiles: Profiles


def text_ids(users: list[Any]) -> pl.Series:
    texts = [None if user is None else valid_text(id_text(user)) for user in users]
    return pl.Series("user", texts, pl.String)


def some_of(names: list[Any]) -> str:
    """Name the first few of some ids."""
    rest = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(map(repr, names[:_MOST_NAMED])) + rest


def stored_profiles(data: Interactions, numbers: Ints) -> Profiles:
    """Return the fitted users' profiles by number; -1 gives an empty one."""
    return taken(data.profiles, numbers)


def _as_table(visitors: Mapping[Any, Any], data: Interactions) -> pl.DataFrame:
    """Turn {visitor: history} into a table, with the columns that some row fills."""
    users, rows = [], []
    for user, history in visitors.items():
        own = rows_of(history)
        users += [user] * len(own)
        rows += own
    columns: dict[str, list[Any]] = {"user": users, "item": [id_text(row.item) for row in rows]}
    if any(row.value is not None for row in rows):
        columns["rating"] = [row.value if row.event else checked_value(data, row.value, row.item) for row in rows]
    if any(row.event is not None for row in rows):
        columns["event"] = [row.event or "purchase" for row in rows]
    if any(row.time is not None for row in rows):
        columns["time"] = [row.time for row in rows]
    if any(row.basket is not None for row in rows):
        columns["basket"] = [row.basket for row in rows]
    return pl.DataFrame(columns, strict=False)


class PeopleFinder:
    """Reads the ways to say whom a question is about."""

    def __init__(self, ratings: Ratings, catalog: Catalog, histories: HistoryBuilder, stored: StoredUsers) -> None:
        self._ratings, self._catalog = ratings, catalog
        self._histories, self._stored = histories, stored

    def find(self, user: Any, options: Mapping[str, Any], moment: Moment) -> People:
        """`options` are the keywords of `Recommender.recommend`."""
        users, visitors, rated = options.get("users"), options.get("visitors"), options.get("rated")
        history, cart = options.get("history"), options.get("cart")
        named = sum(given is not None for given in (user, users, rated, visitors))
        has_visit = history is not None or cart is not None
        if named > 1 or not (
            named or has_visit or options.get("mode") == "trending" or options.get("context") is not None
        ):
            raise CorateError(
                "Say who this is for, in one way: user, users, visitors, or a visitor's rated, history or cart."
            )
        if user is not None and not isinstance(user, History):
            user, users = None, user
        if not has_visit and visitors is not None:
            return self.visitors(visitors, moment)
        if not has_visit and users is not None:
            return self.users(as_list(users))
        if visitors is not None or (users is not None and len(users := as_list(users)) != 1):
            raise CorateError("A history or a cart belongs to one person. For several, give a table as visitors.")
        if users is not None:
            user = users[0]
            if not self.knows(user) and not self._has_facts(user):
                log.warning("Unknown user %r: only the given items count.%s", user, self._ratings.users.hint(user))
        return self._alone(self.visit(user, rated, history, cart, moment, strict=True))

    def one(self, user: Any, options: Mapping[str, Any], moment: Moment) -> People:
        who = self.find(user, options, moment)
        if len(who.ids) != 1:
            raise CorateError(f"Give one user, not {user!r}.")
        return who

    def knows(self, user: Any) -> bool:
        return self._stored.find(user) >= 0

    def history(self, user: Any) -> History:
        """Return what a user has done; it is empty for an unknown user."""
        return self._stored.history(user)

    def visit(
        self,
        user: Any = None,
        rated: Any = None,
        history: Any = None,
        cart: Any = None,
        moment: Moment = None,
        strict: bool = False,
    ) -> History:
        """Build the history of a user or of a visitor who `rated` some items, followed by `history` and then `cart`.

        Unknown items are left out and named in `skipped`. If `strict`, one among `rated` is an error.
        """
        if rated is not None and user is not None:
            raise CorateError("Say who this is for, in one way: a user's id, or a visitor's ratings (rated).")
        if rated is not None:
            base = self._histories.of_rated(rated, strict)
        else:
            base = user if isinstance(user, History) else self.history(user)
        return base if history is None and cart is None else self._histories.extended(base, history, cart, moment)

    def _alone(self, visit: History) -> People:
        if skipped := list(dict.fromkeys(visit.skipped)):
            advice = " Give an id or a whole title; search finds both." if self._catalog.has_titles else ""
            log.warning("Skipped %s: %s.%s", counted(len(skipped), "unknown item"), some_of(skipped), advice)
        ids = NOBODY if visit.user is None else typed_like(text_ids([visit.user]), self._ratings.users.values)
        return People(ids, self._histories.profiles([visit]))

    def everyone(self) -> People:
        """Return the users who have an id. Guests get no list."""
        return self._with_own_facts(*self._stored.everyone())

    def numbered(self, ids: pl.Series, numbers: Ints) -> People:
        """Return users whose numbers are known."""
        return self._with_own_facts(ids, self._stored.profiles(numbers))

    def _with_own_facts(self, ids: pl.Series, profiles: Profiles) -> People:
        facts = self._ratings.facts.of_users(ids)
        return People(ids, profiles if facts is None else profiles._replace(facts=facts))

    def _has_facts(self, user: Any) -> bool:
        facts = self._ratings.facts.of_users([user])
        return facts is not None and bool(facts.any())

    def users(self, users: list[Any]) -> People:
        """Look users up, each once, with a notice for those that are unknown."""
        fitted = self._ratings.users
        if len(users) == 1 and (number := fitted.find(users[0])) >= 0:
            return self._with_own_facts(fitted.values.slice(number, 1), self._stored.profile(number))
        names = list(dict.fromkeys(text_ids(users).to_list()))
        numbers = np.array([self._stored.find(name) for name in names], np.int32)
        strangers = [names[at] for at in np.flatnonzero(numbers < 0).tolist()]
        unknown = [name for name in strangers if not self._has_facts(name)]
        if unknown and log.isEnabledFor(logging.WARNING):  # a hint is costly
            message = "Unknown user %s: with no history to go by, the answer is the same as for anyone.%s"
            log.warning(message, some_of(unknown), fitted.hint(unknown[0]))
        all_fitted = not strangers and numbers.max(initial=-1) < fitted.named
        ids = fitted.take(numbers) if all_fitted else typed_like(text_ids(names), fitted.values)
        return self.numbered(ids, numbers)

    def visitors(self, given: Any, moment: Moment) -> People:
        """Read several histories. Their users are visitors, even where an id is also a stored user's."""
        if isinstance(given, People):
            return given
        if not isinstance(given, Mapping) or "item" in given:
            return self._of_table(given, moment)
        ids = as_ids(pl.Series("user", list(given), strict=False)).drop_nulls()
        table = _as_table(given, self._ratings.feedback)
        if table.is_empty():
            active = People(ids.clear(), self._profiles(Events.empty(0, self._ratings.feedback.n_items)))
        else:
            active = self._of_table(table, moment)
        # A visitor who has done nothing has no row in the table, and still gets a list.
        ids = typed_like(ids, active.ids).unique().sort()
        return People(ids, taken(active.profiles, Ids(active.ids).find_all(ids)))

    def _of_table(self, source: Any, moment: Moment) -> People:
        ratings = self._ratings
        roles = dict(ratings.event_roles) | {kind.name: kind.role for kind in ratings.feedback.shape.vocabulary}
        table = read_events(source, events=roles or None, fitted=ratings)
        ids = table["user"].unique(maintain_order=True)
        indptr = np.searchsorted(table["user"].rle_id().to_numpy(), np.arange(len(ids) + 1))
        items = self._catalog.find_all(table["item"], strict=False)
        if lost := table["item"].filter(items < 0).drop_nulls().unique(maintain_order=True).to_list():
            log.warning("Skipped %s of the visitors' histories: %s.", counted(len(lost), "unknown item"), some_of(lost))
        events = self._histories.of_table(table, indptr, items, moment)
        profiles = self._profiles(self._histories.joined(Events.empty(len(ids), 0), events))
        impressions = self._histories.impressions_of_table(table, indptr, items, moment)
        context = context_of(table)
        facts = latest_known(ratings.facts.codes(context, len(table)), indptr) if context else None
        return People(ids, profiles._replace(impressions=impressions, facts=facts))

    def _profiles(self, events: Events) -> Profiles:
        rows = events.aggregate(self._ratings.feedback.scale.kind)
        return Profiles(rows, np.full(events.height, -1, np.int32), events)
