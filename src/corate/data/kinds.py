"""Kinds of event, and what their usual names mean."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from corate.errors import CorateError, unknown

Role = Literal["goal", "interest", "against"]
Treatment = Literal["goal", "interest", "against", "shown", "ignore"]
TREATMENTS: tuple[Treatment, ...] = ("goal", "interest", "against", "shown", "ignore")
MOST_KINDS = 255


class EventKind(NamedTuple):
    name: str  # as the data spells it
    role: Role


# The first pattern that is found among a name's words decides.
_MEANINGS: tuple[tuple[Treatment, str], ...] = (
    ("goal", r"\b(partial\w*|partly|not?|non) (refund|return|cancel)|\b(refund|return) (denied|rejected|declined)"),
    (
        "ignore",
        r"cancel|\bvoid|\bfail|\bdeclin|\bdraft|\bexpire|\btrash|\bfraud|unavailable|storn|annul|取消|关闭",
    ),
    ("shown", r"impression|^shown$|曝光"),
    (
        "against",
        r"refund|\breturn(s|ed)?\b|chargeback|charged back|dislike|\bunlike|\bunfav|thumbs? ?down|down ?vote|\bhate"
        r"|\bnot (interest|like|recommend)|remove|\bhid(e|den)\b|\bskip|dismiss|\bblock|\brestocked|retour|erstatt"
        r"|rembours|devol|devuel|reembols|退货|退款|不喜欢",
    ),
    ("goal", r"checkout (complete|success)|complete\w* checkout|checked out"),
    (
        "interest",
        r"(?<!re)view|preview|click|\btap|cart|basket|\bbag\b|wish|watch ?(list|later)|bookmark|\bsave|\bfav"
        r"|\bcollect\b|\b(pv|ipv|atc|add|added|want|seen|open|opened)\b|visit|brows|detail|search|select|checkout|shar(e|ing)"
        r"|compar|abandon|\bplan|\bto read|浏览|点击|加购|购物车|收藏",
    ),
    (
        "goal",
        r"purchas|\bbuy|bought|order|transact|\b(sale|sold|paid|pay|unpaid|payment|alipay|closed|done|success\w*)\b"
        r"|conver(sion|t)|complet|deliver|\bship|dispatch|fulfil|invoic|process|pending|on ?hold|confirm|approved"
        r"|authori[sz]ed|received|\blik(e|es|ed)\b|\blove|thumbs? ?up|up ?vote|\brat(e|ed|ing)\b|review|\bplay|listen"
        r"|watch(ed|ing)?\b|stream|\bread\b|download|install|subscri|\bbook(ed|ing)\b|\brent|borrow|enrol|\bappl(y|ied)"
        r"|versendet|geliefert|bezahlt|kauf|achat|compra|购买|下单|支付|付款|完成|发货|喜欢",
    ),
)

# A family is the kinds of one role that are the same act under different names. The first pattern that is found
# among a name's words decides, and the last of each role takes the rest.
_FAMILIES: dict[Role, dict[str, str]] = {
    "goal": {
        "like": r"\blik(e|es|ed)\b|\blove|thumb|up ?vote|喜欢",
        "rating": r"\brat(e|ed|ing)\b|\breview",
        "play": r"\bplay|listen|stream|watch",
        "purchase": "",
    },
    "interest": {
        "wishlist": r"wish|watch ?(list|later)|bookmark|\bsave|\bfav|\bcollect\b|\bwant|\bto read|收藏",
        "cart": r"cart|basket|\bbag\b|\batc\b|checkout|加购|购物车",
        "view": "",
    },
    "against": {
        "return": r"refund|return|charge(d )?back|restock|retour|erstatt|rembours|devol|devuel|reembols|退货|退款",
        "remove": r"remove",
        "dislike": "",
    },
}


def words_of(name: str) -> list[str]:
    """Split a name such as addToCart or add_to_cart into lower-case words."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[:200]).casefold())


def kind_key(name: str) -> str:
    """Return what two spellings of one kind share: AddToCart is add_to_cart."""
    return name if re.fullmatch(r"[\W\d]*", name) else "".join(words_of(name))


def role_of(name: str, given: Iterable[tuple[str, Treatment]] = ()) -> Treatment | None:
    """Return what a kind means, as `given` or by its name, or None if the name is not a known one."""
    key, words = kind_key(name), " ".join(words_of(name))
    said = (role for other, role in given if kind_key(other) == key)
    usual = (role for role, pattern in _MEANINGS if re.search(pattern, words))
    return next(said, None) or next(usual, None)


def find_kind(vocabulary: Iterable[EventKind], name: str) -> int:
    """Return a kind's place, or -1."""
    key = kind_key(name)
    return next((place for place, kind in enumerate(vocabulary) if kind_key(kind.name) == key), -1)


@lru_cache(1024)
def family_of(kind: EventKind) -> str:
    """Return the plain name of the act: `click` is a `view`, and `shipped` is a `purchase`."""
    words = " ".join(words_of(kind.name))
    return next(family for family, pattern in _FAMILIES[kind.role].items() if re.search(pattern, words))


def given_role(name: str, vocabulary: Sequence[EventKind], given: Iterable[tuple[str, Treatment]] = ()) -> Treatment:
    """Return what a kind means in a post or a question: what it does in the data, or else as `role_of` says."""
    place = find_kind(vocabulary, name)
    role = vocabulary[place].role if place >= 0 else role_of(name, given)
    if role is None:
        known = sorted({"purchase", "view", "cart", *(kind.name for kind in vocabulary)})
        raise CorateError(f"{unknown('kind of event', name, known)} --events gives another name its meaning.")
    return role


def place_kind(vocabulary: list[EventKind], name: str | None, role: Role) -> int:
    """Return the place among the data's kinds of one that was posted or came with a question. None is a purchase.

    It is the kind of that name, or else the first of its family. Failing both, a goal is the data's first goal
    and a wishlist is a cart. What is still left is appended to `vocabulary`, under its family's name.
    """
    name = name or "purchase"
    of_role = [place for place, kind in enumerate(vocabulary) if kind.role == role]
    if (place := find_kind(vocabulary, name)) in of_role:
        return place
    family = family_of(EventKind(name, role))
    for place in of_role:
        if family_of(vocabulary[place]) == family:
            return place
    if role == "goal" and of_role:
        return of_role[0]
    if family == "wishlist":
        return place_kind(vocabulary, "cart", role)
    if len(vocabulary) >= MOST_KINDS:
        raise CorateError(f"The data has no room for another kind of event, such as {name!r}.")
    # --events may have given that name to a kind with another role.
    is_taken = find_kind(vocabulary, family) >= 0
    vocabulary.append(EventKind(f"{family} ({role})" if is_taken else family, role))
    return len(vocabulary) - 1
