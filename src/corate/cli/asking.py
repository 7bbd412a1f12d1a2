"""The options that say whom a question is about, and which items may answer it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import BadParameter, Option

from corate.cli.options import text
from corate.errors import CorateError
from corate.progress import log

if TYPE_CHECKING:
    from corate.recommender import Recommender

Count = Annotated[int, Option("-n", "--n", metavar="N", help="How many to list.")]
Offset = Annotated[int, Option(metavar="N", help="How many rows to skip, for a later page.")]
User = Annotated[str | None, text("ID", "A known user.")]
Item = Annotated[str | None, text("ID|TITLE", "An item.")]
Mode = Annotated[
    Literal["for-you", "next", "again", "trending"],
    Option(help="New items, the very next event or basket, the user's own items, or what is popular now."),
]


def _checked_time(time: str | None) -> str | None:
    """Refuse a mistake before a long fit."""
    if time is not None:
        from corate.recommender.request.moment import read_moment

        try:
            read_moment(time)
        except CorateError as error:
            raise BadParameter(str(error)) from None
    return time


Time = Annotated[
    str | None,
    Option(
        metavar="WHEN|last",
        callback=_checked_time,
        show_default=False,
        help="The moment of the question, or each history's last event. Default: the latest event that is known.",
    ),
]
Context = Annotated[list[str] | None, text("COLUMN=VALUE", "A fact about this request: device=phone.")]
IncludeSeen = Annotated[bool, Option("--include-seen", help="Allow items that the user already has.")]
Rated = Annotated[
    list[str] | None, text("ITEM[=RATING]", "A visitor's rating of an id or title; without one, the item is liked.")
]
History = Annotated[
    list[str] | None, text("ITEM[=RATING|=EVENT]", "Recent items, oldest first; alone, or after the --user's own.")
]
Boost = Annotated[list[str] | None, text("CONDITION:FACTOR", "Favour the matching items: brand=Acme:1.5.")]
Weigh = Annotated[list[str] | None, text("COLUMN[:POWER]", "Multiply the scores by a number: price or margin:0.5.")]
Slot = Annotated[list[str] | None, text("ROW:CONDITION", "Give a row to the best matching item: 3:sponsored=yes.")]
Why = Annotated[bool, Option("--why", help="Add the reasons, which the table shows anyway.")]
Where = Annotated[
    list[str] | None, text("CONDITION", "List only matching items: 'genres=Comedy|Drama', 'price<=5', 'brand!=Acme'.")
]


def _find(recommender: "Recommender", text: str) -> int:
    """Return the number of an id or a title, or -1."""
    from corate.recommender import pipeline_of

    return pipeline_of(recommender).catalog.find(text)


def announce(item: str | None, recommender: "Recommender") -> str | None:
    """Say which item some text was taken for, unless it is the very title: 300 is an id before it is a film."""
    number = -1 if item is None or recommender.items.titles is None else _find(recommender, item)
    if number >= 0 and (title := recommender.items.title(number)) not in (None, item):
        log.info("Item %r is %s.", item, str(title).replace("\n", " "))
    return item


def split_items(entries: list[str], recommender: "Recommender") -> list[str]:
    """Read "1,2" as two items, unless it is itself an id or a title."""
    items = []
    for entry in entries:
        parts = entry.split(",")
        has_ids = len(parts) > 1 and any(recommender.items.find(part) >= 0 for part in parts)
        items += parts if has_ids and _find(recommender, entry) < 0 else [entry]
    return items


def _with_value(entry: str, recommender: "Recommender") -> tuple[str, str | None]:
    """Split ITEM[=VALUE]. An id or title may itself hold "="."""
    item, equals, value = entry.rpartition("=")
    if not equals or recommender.items.find(entry) >= 0:
        return entry, None
    return (item, value) if recommender.items.find(item) >= 0 or _find(recommender, entry) < 0 else (entry, None)


def parse_rated(entries: list[str] | None, recommender: "Recommender") -> dict[str, str | None] | None:
    if not entries:
        return None
    rated = dict(_with_value(entry, recommender) for entry in entries)
    for item in rated:
        announce(item, recommender)
    return rated


def parse_history(entries: list[str] | None, recommender: "Recommender") -> list[dict[str, Any]] | None:
    if not entries:
        return None
    rows = []
    for entry in split_items(entries, recommender):
        item, value = _with_value(entry, recommender)
        is_event = value is not None and value[:1].isalpha()
        rows.append({"item": item, "event" if is_event else "rating": value})
    return rows


@dataclass
class Visit:
    """What a visitor has done, or what a known user has done since the fit."""

    rated: Rated = None
    history: History = None
    cart: Annotated[list[str] | None, text("ITEM", "The items of an open basket, to be completed.")] = None

    def require_one(self, mode: str = "", context: object = None, **others: object) -> None:
        """Require one way to say who a question is about. A history or cart may go with --user or --rated."""
        askers = [name for name, value in (others | {"rated": self.rated}).items() if value not in (None, False, [])]
        has_visit = bool(self.history or self.cart)
        if len(askers) > 1 or not (askers or has_visit or context or mode == "trending"):
            names = [*others, "rated", "history", "cart"]
            raise CorateError(f"Give one of {', '.join('--' + name for name in names)}.")
        if has_visit and askers and askers[0] not in ("user", "rated"):
            raise CorateError(f"--history and --cart belong to one person, so they do not go with --{askers[0]}.")

    def keywords(self, recommender: "Recommender") -> dict[str, Any]:
        return {
            "rated": parse_rated(self.rated, recommender),
            "history": parse_history(self.history, recommender),
            "cart": split_items(self.cart, recommender) if self.cart else None,
        }


@dataclass
class FilterOptions:
    exclude: Annotated[list[str] | None, text("ITEM", "Leave out this id or title.")] = None
    only: Annotated[str | None, text("FILE", "List only the items in this file.")] = None
    where: Where = None
    cap: Annotated[list[str] | None, text("COLUMN=COUNT", "At most so many rows with one value: category=2.")] = None
    boost: Boost = None
    weigh: Weigh = None
    diversity: Annotated[float, text("0..1", "Make lists less obvious and less alike.")] = 0.0

    def keywords(self, n: int, encoding: str | None, **more: Any) -> dict[str, Any]:
        """Check the options and any `more` rules, so that a mistake does not wait for a long fit, and return them."""
        from corate.reading.reader import read_ids
        from corate.recommender import Query

        rules: dict[str, Any] = {"where": self.where, "cap": self.cap, "boost": self.boost, "diversity": self.diversity}
        rules |= {"weigh": self.weigh, **more}
        Query.of(n, **rules)
        only = read_ids(self.only, encoding) if self.only else None
        return rules | {"n": n, "exclude": self.exclude or None, "only": only}
