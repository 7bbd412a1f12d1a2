"""What a user can say about a source, where looking at it is not enough."""

import codecs
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from corate.data.kinds import TREATMENTS, Treatment
from corate.errors import CorateError, unknown

ROLES = ("user", "item", "rating", "time", "event", "basket", "session", "visitor", "list", "position")
_ABOUT_ITEMS = ("title", "id", "available", "group", "features")
_CHOICES = {
    "kind": ("ratings", "counts", "strengths", "events"),
    "zero": ("rating", "unrated"),
    "strays": ("drop", "keep"),
    "blank_ids": ("error", "drop"),
    "layout": ("long", "wide", "wide-items"),
    "header": ("yes", "no"),
    "decimal": ("point", "comma"),
    "dates": ("dmy", "mdy", "ymd"),
}
SEPARATORS = {"tab": "\t", "::": "::", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}


@dataclass(frozen=True)
class Options:
    """The keywords of `corate.read`, checked. None leaves a choice to the reader."""

    columns: dict[str, str] = field(default_factory=dict)
    kind: Any = None
    zero: str | None = None
    strays: str | None = None
    blank_ids: str | None = None
    missing: str | None = None
    layout: str | None = None
    header: str | None = None
    separator: str | None = None
    decimal: str | None = None
    dates: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    query: str | None = None
    events: tuple[tuple[str, Treatment], ...] = ()
    context: tuple[str, ...] | None = None  # the columns of context, which are given among `columns`
    strengths: bool = False  # the counts are durations or weights
    unit: float = 0  # the usual one of those, if a fit has settled it
    # These are about the items file, and are given among `columns`.
    title: str | None = None
    id: str | None = None
    available: str | None = None
    group: str | None = None
    features: tuple[str, ...] | None = None

    @staticmethod
    def of(columns: str | Mapping[str, Any] | None = None, events: Any = None, **given: Any) -> "Options":
        if isinstance(given.get("header"), bool):
            given["header"] = "yes" if given["header"] else "no"
        texts: dict[str, Any] = {key: str(value) for key, value in given.items() if value is not None}
        for key, value in texts.items():
            if key in _CHOICES and value not in _CHOICES[key]:
                raise unknown(key, value, _CHOICES[key])
        if "separator" in texts:
            texts["separator"] = _separator(texts["separator"])
        if "encoding" in texts:
            texts["encoding"] = _encoding(texts["encoding"])
        roles = _columns(columns)
        title, id, available, group, listed = (roles.pop(key, None) for key in _ABOUT_ITEMS)
        context = _names(roles.pop("context", None))
        strengths = texts.get("kind") == "strengths"
        texts |= {"kind": "counts"} if strengths else {}
        about_items: dict[str, Any] = {"title": title, "id": id, "available": available, "group": group}
        about_items["features"] = _names(listed)
        return Options(roles, events=_events(events), context=context, strengths=strengths, **about_items, **texts)

    def about_the_table(self) -> list[str]:
        """Return the flags that were given, other than those that also apply to an items file."""
        flags = asdict(self) | {"columns": self.columns or self.context is not None}
        others = (*_ABOUT_ITEMS, "encoding", "context", "strengths")
        given = [name for name, value in flags.items() if value and name not in others]
        return [f"--{name.replace('_', '-')}" for name in given]


def _names(listed: str | None) -> tuple[str, ...] | None:
    """Read a|b, or none."""
    if listed is None:
        return None
    return () if listed == "none" else tuple(name.strip() for name in listed.split("|") if name.strip())


def _separator(given: str) -> str:
    separator = SEPARATORS.get(given, given.replace("\\t", "\t"))
    if separator != "::" and (len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0'):
        raise CorateError(f"--separator takes one ASCII character, ::, tab or space, not {given!r}.")
    return separator


def _encoding(given: str) -> str:
    try:
        "text".encode(given)
    except (LookupError, ValueError):
        raise unknown("encoding", given, ["utf-8", "utf-16", "cp1252", "cp1251", "gbk", "shift_jis"]) from None
    return codecs.lookup(given).name


def _pairs(given: str | Mapping[str, Any] | None, flag: str, form: str) -> list[tuple[str, str]]:
    def text(value: object) -> str:
        return ("|".join(map(str, value)) or "none") if isinstance(value, list | tuple) else str(value).strip()

    pairs: list[Any]
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        pairs = [part.split("=", 1) for part in str(given or "").split(",") if part.strip()]
    if any(len(pair) != 2 or not text(pair[1]) for pair in pairs):
        raise CorateError(f"{flag} takes the form {form}, not {given!r}.")
    return [(text(key), text(value)) for key, value in pairs]


def _columns(given: str | Mapping[str, Any] | None) -> dict[str, str]:
    columns: dict[str, str] = {}
    for key, column in _pairs(given, "--columns", "user=A,item=B,rating=C,time=D"):
        role = key.lower()
        if role not in (*ROLES, "context", *_ABOUT_ITEMS):
            raise unknown("--columns key", role, (*ROLES, "context", *_ABOUT_ITEMS))
        if role in columns:
            raise CorateError(f"--columns gives {role} twice.")
        columns[role] = "none" if column == "None" and role in ("features", "context") else column
    return columns


def _events(given: str | Mapping[str, Any] | None) -> tuple[tuple[str, Treatment], ...]:
    roles: dict[str, Treatment] = {role: role for role in TREATMENTS}
    pairs = _pairs(given, "--events", "view=interest,buy=goal")
    for _, role in pairs:
        if role.lower() not in roles:
            raise unknown("--events role", role, TREATMENTS)
    return tuple((name, roles[role.lower()]) for name, role in pairs)
