"""Turn the rows of a write into changes for the store, or name the row that is wrong."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC
from functools import cached_property, lru_cache
from typing import TypeVar

import polars as pl

from corate.data.items import as_cell
from corate.data.kinds import Treatment, given_role
from corate.errors import CorateError
from corate.reading.infer.names import GUESTS
from corate.recommender import Recommender, pipeline_of
from corate.recommender.histories import checked_value
from corate.service.http.posts import Event, ItemChange, Rating, UserChange
from corate.service.state.arrivals import known_amount
from corate.service.state.changes import Change
from corate.service.state.overlay import View
from corate.service.state.store import Facts
from corate.service.state.timing import replaces_until

_MOST_COLUMNS = 500
_AN_INSTANT = 0.001  # a refit takes a post with no amount for one that the source has replaced

Given = TypeVar("Given")
Checked = TypeVar("Checked")


def row_name(place: int) -> str:
    return f"Row {place + 1} (index {place})"


def _each(check: Callable[[Given], Checked], rows: Sequence[Given]) -> list[Checked]:
    checked = []
    for place, row in enumerate(rows):
        try:
            checked.append(check(row))
        except CorateError as error:
            raise CorateError(f"{row_name(place)}: {error} Nothing was stored.") from None
    return checked


class Names:
    """What ids, titles and kinds mean to one model. A write names an item exactly as a question does."""

    def __init__(self, recommender: Recommender) -> None:
        self._recommender = recommender
        self.item = lru_cache(1 << 16)(self._item)
        self.number = lru_cache(1 << 16)(recommender.items.find)
        self.role = lru_cache(256)(self._role)

    def _item(self, given: str) -> str:
        """Return an item's id. An unknown id is a new item."""
        catalog = pipeline_of(self._recommender).catalog
        if (number := catalog.find(given)) >= 0:
            return catalog.items.id_text(number)
        if catalog.has_titles and self._is_mistyped_title(given):
            raise CorateError(f"{catalog.missing(given)}\nIf it is a new item, post it to /api/items with a title.")
        return given

    @cached_property
    def _id_shares(self) -> tuple[float, float]:
        """The shares of the ids that hold a space, and a digit."""
        ids = self._recommender.items.ids.values.cast(pl.String)
        with_space = int(ids.str.contains(" ").sum())
        with_digit = int(ids.str.contains(r"\d").sum())
        return with_space / len(ids), with_digit / len(ids)

    def _is_mistyped_title(self, given: str) -> bool:
        """What has the form of most ids is taken for one, however near a title it is: iphone-16 is not iPhone 15."""
        spaced, numbered = self._id_shares
        if " " in given and not spaced:
            return True
        unlike_ids = (" " in given and spaced < 0.5) or (numbered > 0.5 and not any(map(str.isdecimal, given)))
        return unlike_ids and bool(pipeline_of(self._recommender).catalog.search.titles.nearest(given))

    def _role(self, name: str) -> Treatment:
        ratings = self._recommender.ratings
        role = given_role(name, ratings.feedback.shape.vocabulary, ratings.event_roles)
        if self._recommender.has_ratings and role in ("interest", "against"):
            raise CorateError(f"This data holds ratings, so it has no use for {name!r}. Post a rating.")
        return role


def _added(view: View, change: Change, dated: bool = False) -> Change:
    if change.role == "shown":
        return change
    kind = view.editor.kind(change.event, change.role)
    known = known_amount(view.fitted_ratings, view.timing, change.user, change.item, kind, change.time, dated)
    return change._replace(known=known) if known else change


def _require_one_person(view: View, user: str) -> None:
    if user.lower() in GUESTS and view.recommender.ratings.users.find(user) < 0:
        raise CorateError(f"{user!r} would make one user of all guests. Give the id of their visit as the user.")


def _amount(count: float | None, unit: float) -> float:
    """`unit` is the usual duration or weight, where the data holds those."""
    if count is None:
        return unit or 1.0
    if count == 0 and not unit:
        raise CorateError("Its count must be above 0.")
    return count or _AN_INSTANT


def ratings(view: View, rows: Sequence[Rating]) -> list[Change]:
    """A row with a value replaces the batch's earlier rows of its pair."""
    names, recommender, now = view.cached(Names), view.recommender, int(time.time())

    def checked(row: Rating) -> Change:
        item = names.item(row.item)
        if row.rating is not None:
            value = checked_value(recommender.ratings.feedback, row.rating, row.item)
            return Change("set", row.user, item, replaces_until(view.fitted_ratings, view.timing, row.user), value)
        if recommender.has_ratings:
            raise CorateError("It has no rating.")
        return _added(view, Change("add", row.user, item, now, 1.0))

    changes = _each(checked, rows)
    last_set = {(each.user, each.item): at for at, each in enumerate(changes) if each.action == "set"}
    return [each for at, each in enumerate(changes) if at >= last_set.get((each.user, each.item), 0)]


def events(view: View, rows: Sequence[Event]) -> tuple[list[Change], list[str | None]]:
    """Return the changes, and the id of each."""
    names, now = view.cached(Names), int(time.time())
    latest = view.timing.horizon()

    def checked(row: Event) -> Change | None:
        role, when = None if row.event is None else names.role(row.event), now
        if row.time is not None:
            when = int((row.time if row.time.tzinfo else row.time.replace(tzinfo=UTC)).timestamp())
            if when > latest:
                raise CorateError(f"Its time, {row.time:%Y-%m-%d}, is in the future.")
        if role == "ignore":
            return None
        _require_one_person(view, row.user)
        item = names.item(row.item)
        change = Change(
            "add",
            row.user,
            item,
            when,
            value=_amount(row.count, view.recommender.ratings.feedback.scale.unit),
            event=row.event,
            role=role,
            basket=row.basket,
            list_id=row.list,
            position=row.position,
            revenue=row.revenue,
            context=_as_json(row.context) if row.context else None,
        )
        return _added(view, change, dated=row.time is not None)

    kept = [(change, row.id) for change, row in zip(_each(checked, rows), rows, strict=True) if change is not None]
    return [change for change, _ in kept], [given for _, given in kept]


def new_items(view: View, changes: Sequence[Change]) -> int:
    """Count the items that could not be listed before."""
    number, listable = view.cached(Names).number, view.recommender.n_items
    return sum(not 0 <= number(item) < listable for item in {each.item for each in changes})


def items(view: View, rows: Sequence[ItemChange]) -> dict[str, Facts]:
    """Return each item's cells as text, under the catalogue's own names for its columns."""
    names, known = view.cached(Names), view.recommender.items
    spellings = {name.casefold(): name for name in known.columns}

    def checked(row: ItemChange) -> tuple[str, Facts]:
        cells = row.model_dump(exclude_unset=True)
        # With a title of its own, an unknown id is a new item, even if another has that id for a title.
        item = row.item
        if row.title is None or known.find(item) >= 0:
            view.pipeline.catalog.refuse_a_product(item)
            item = names.item(item)
        del cells["item"]
        facts = {spellings.setdefault(name.casefold(), name): _as_text(value) for name, value in cells.items()}
        if len(spellings) > max(_MOST_COLUMNS, len(known.columns)):
            raise CorateError(f"The items would have over {_MOST_COLUMNS} columns.")
        return item, facts

    merged: dict[str, Facts] = {}
    for item, facts in _each(checked, rows):
        merged.setdefault(item, {}).update(facts)
    return merged


def users(view: View, rows: Sequence[UserChange]) -> dict[str, Facts]:
    """Return the facts of each user who has any, as text."""

    def checked(row: UserChange) -> tuple[str, Facts]:
        _require_one_person(view, row.user)
        _require_one_person(view, row.same_as or row.user)
        return row.user, {name: _as_text(value) or None for name, value in (row.model_extra or {}).items()}

    merged: dict[str, Facts] = {}
    for user, facts in _each(checked, rows):
        if facts:
            merged.setdefault(user, {}).update(facts)
    return merged


def _as_json(facts: Mapping[str, object]) -> str:
    return json.dumps({name.strip(): _as_text(value) for name, value in facts.items()})


def _as_text(value: object) -> str | None:
    """A blank is kept apart from null, which gives the cell back to the items file."""
    return None if value is None else as_cell(value) or ""
