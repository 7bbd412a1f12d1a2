"""The usual names of columns, and telling a header from data."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

# For each role, groups of names from the surest to the least sure.
_STEMS = {
    "user": (
        "user usr uid customer cust client member reviewer rater buyer shopper visitor viewer reader listener household"
        " usuario utilisateur benutzer nutzer kunde cliente 用户 用戶 客户 顾客 会员 ユーザー пользователь",
        "person account player student subscriber critic profile login email",
        "session basket order invoice cart",
        "u author",
    ),
    "item": (
        "item iid movie film product prod sku asin isbn book song track artist game article video anime recipe business"
        " restaurant joke stockcode goods artikel produkt produit producto película pelicula 电影 電影 影片 商品 物品 产品"
        " 图书 歌曲 アイテム товар фильм",
        "app album show course content page post place hotel beer wine listing news repo mid pid",
        "i title 片名 标题",
    ),
    "rating": (
        "rating ratings bewertung 评分 評分 評価 оценка рейтинг",
        "score stars star starrating rate overall grade vote 打分 分数 星级 得分",
        "count counts plays playcount listens listencount quantity qty clicks views purchases visits frequency"
        " 数量 次数 播放次数 购买数量",
        "r value weight preference pref strength label liked",
    ),
    "time": (
        "timestamp time datetime ts unixtime unixreviewtime epoch 时间 时间戳 時間",
        "date datum fecha 日期",
        "t created updated when day",
    ),
}
_RANKS = {
    (role, stem): rank for role, groups in _STEMS.items() for rank, stems in enumerate(groups) for stem in stems.split()
}
# What may follow a stem, from the surest to the least sure.
_ID_ENDINGS = ("id", "ids", "uuid", "", "s", "key", "code", "no", "nr", "number", "idx", "index", "编号", "号")
_NAME_ENDINGS = ("name", "title", "名称", "名")
_TITLES = ("title", "name", "标题", "片名", "名称", "titel", "titre", "título", "titulo", "label", "description")
_ROW_NUMBERS = {"", "id", "index", "row", "rowid", "no", "unnamed0", "序号", "编号"}
_FACTS = "price cost amount total revenue year month week age gender zip rank position genre genres category tag tags"
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_DATE = re.compile(r"\d{1,4}[-/.年]\d\d?[-/.月]\d|\d\d?[ -][A-Za-z]{3,9}[ -]\d\d|[A-Za-z]{3,9} \d\d?, \d{4}")
MISSING = frozenset(["", "nan", "na", "n/a", "#n/a", "<na>", "null", "none", "\\n", "-", "–", "—", "?"])
_HEADER_WITHIN = 30  # rows


class Match(NamedTuple):
    """How surely a name stands for a role; less is surer."""

    rank: int
    ending: int
    stem: str


def simplified(name: str) -> str:
    """Drop what does not change a name: case, width, punctuation, a type after a colon, a unit in brackets."""
    name = unicodedata.normalize("NFKC", name[:200]).casefold()
    return re.sub(r":(token|float)\w*$|(?<=.)\(.*\)$|[\W_]", "", name)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[:200]).casefold()) or [""]


def match(name: str, role: str) -> Match | None:
    simple = simplified(name)
    if role in ("user", "item"):
        for place, ending in enumerate(_ID_ENDINGS + _NAME_ENDINGS):
            stem = simple.removesuffix(ending)
            for each in (stem, stem.removeprefix("id")):
                if simple.endswith(ending) and (role, each) in _RANKS and (len(each) > 1 or each == simple):
                    return Match(_RANKS[role, each], place, each)
        return None
    if (role, simple) in _RANKS:
        return Match(_RANKS[role, simple], 0, simple)
    *before, last = _words(name)
    if role == "time" and ((last in ("at", "on") and before) or simple.endswith(("时间", "日期"))):
        last = "time"
    # book_rating and play_count say what they hold by their last word; avg_rating and rating_count are about items.
    about_items = {"avg", "average", "mean", "imdb", "rating", "ratings", "review", "vote", "release", "birth"}
    if (role, last) in _RANKS and _RANKS[role, last] < 3 and len(last) > 1:
        summary = role == "rating" and before != ["review"] and about_items.intersection(before)
        return None if summary or {"release", "birth"} & {*before} else Match(_RANKS[role, last], 1, simple)
    return None


def is_id(found: Match) -> bool:
    return found.ending < len(_ID_ENDINGS)


def roles_of(name: str, rank: int = 3) -> set[str]:
    """Return the roles that a name stands for, at least as surely as `rank`."""
    return {role for role in _STEMS if (found := match(name, role)) and found.rank <= rank}


def says_kind(name: str) -> str | None:
    """Return whether a value column's name promises ratings or counts."""
    found = match(name, "rating")
    return None if found is None else ("ratings", "ratings", "counts", None)[found.rank]


def title_rank(name: str) -> int | None:
    simple = simplified(name)
    if simple in _TITLES:
        return _TITLES.index(simple) * 2
    return 1 if simple.endswith(_NAME_ENDINGS) and (match(name, "item") or simple.endswith("title")) else None


def numbers_rows(name: str) -> bool:
    return simplified(name) in _ROW_NUMBERS


def is_other_fact(name: str) -> bool:
    """Say whether a name is that of something other than a rating, such as a price or another id."""
    return numbers_rows(name) or _words(name)[-1] in ("id", "key", "code", "no", *_FACTS.split())


def is_number(text: str) -> bool:
    return len(text) < 100 and _NUMBER.fullmatch(text) is not None


def is_date(text: str) -> bool:
    return _DATE.match(text) is not None


def _is_value(text: str) -> bool:
    return is_number(text) or is_date(text)


def _is_known(name: str) -> bool:
    return bool(name) and bool(roles_of(name, 2) or simplified(name) in (*_TITLES, "id", "genres"))


def names_roles(row: Sequence[str], given: Collection[str] = ()) -> bool:
    """Say whether a row has names for two roles, or all the names that the user gave."""
    if given and {simplified(name) for name in given} <= {simplified(cell) for cell in row}:
        return True
    found = [cell for cell in row[:100] if cell and not is_number(cell) and _is_known(cell)]
    return len(found) > 1 and len(set(found)) > 1


def find_start(rows: list[list[str]], given: Collection[str], header: str | None) -> tuple[int, bool]:
    """Return where the table starts among the first rows that are not empty, and whether it starts with a header.

    Rows above it are a title or notes. They are narrower than the data, or hold no numbers where it does.
    """
    filled = [sum(map(bool, row)) for row in rows]
    usual = Counter(filled).most_common(1)[0][0]
    for at, row in enumerate(rows[:_HEADER_WITHIN] if header != "no" else []):
        if names_roles(row, given) and not any(map(_is_value, row[:2])) and 2 * filled[at] > usual:
            return at, True
        if (
            filled[at] >= usual > 1
            and any(map(_is_value, row))
            and (at + 1 == len(rows) or filled[at + 1] == filled[at])
        ):
            if at > 5 or filled[at] >= max(filled):
                break
    wider = next((at for at, count in enumerate(filled[:_HEADER_WITHIN]) if count > 1), 0)
    start = wider if usual > 1 or max(filled) > 2 else 0
    # A lone cell directly above rows of two is as likely a row that lacks an id.
    if start == 1 and usual == 2 and len(rows[0]) == 2:
        start = 0
    if header:
        return start, header == "yes"
    first, rest = rows[start], rows[start + 1 :]
    below = [[row[at] for row in rest[:100] if at < len(row) and row[at]] for at in range(min(len(first), 100))]
    # A cell that comes again in its column is an id, unless the whole row comes again.
    if any(cell in column for cell, column in zip(first[:2], below, strict=False) if cell) and first not in rest:
        return start, False
    if any(map(_is_value, first)):
        return start, bool(roles_of(first[0], 0) & {"user", "item"}) and bool(rest)
    if any(map(_is_known, first)) or {"u", "i"} <= {cell.lower() for cell in first}:
        return start, True
    values = [
        cell
        for cell, column in zip(first, below, strict=False)
        if column and 2 * sum(map(_is_value, column)) > len(column)
    ]
    return start, any(cell.lower() not in MISSING for cell in values)
