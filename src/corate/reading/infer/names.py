"""The usual names of columns, and the look of a cell."""

import re
import unicodedata
from typing import NamedTuple

from corate.data.kinds import role_of, words_of

# For each role, groups of names from the surest to the least sure.
_STEMS = {
    "user": (
        "user usr uid customer cust client member reviewer rater buyer shopper visitor viewer reader listener household"
        " usuario utilisateur benutzer nutzer kunde kunden cliente 用户 用戶 客户 顾客 会员 ユーザー пользователь",
        "person account player student subscriber critic profile login email emailaddress userpseudo fullvisitor"
        " anonymous cookie distinct",
        "session usersession visit basket order invoice cart transaction receipt",
        "u author",
    ),
    "item": (
        "item iid movie film product prod sku asin isbn book song track artist game article video anime recipe business"
        " restaurant joke stockcode goods artikel produkt produit producto película pelicula 电影 電影 影片"
        " 商品 物品 产品 图书 歌曲 アイテム товар фильм",
        "app album show course content page post place hotel beer wine listing news repo mid pid",
        "i title lineitem 片名 标题",
    ),
    "rating": (
        "rating ratings bewertung 评分 評分 評価 оценка рейтинг",
        "score stars star starrating rate overall grade vote sterne 打分 分数 星级 得分",
        "count counts plays playcount listens listencount quantity qty clicks views purchases visits frequency"
        " qtyordered quantityordered quantitypurchased quantitysold"
        " units menge anzahl cantidad quantité quantite quantidade 数量 次数 播放次数 购买数量",
        "r value weight preference pref strength confidence affinity label liked",
    ),
    "time": (
        "timestamp tstamp time datetime ts unixtime unixreviewtime epoch 时间 时间戳 時間",
        "date datum fecha 日期",
        "t created updated when day",
    ),
    "event": (
        "event eventtype eventname eventkind action actiontype behavior behaviour behaviortype behaviourtype"
        " interaction interactiontype 行为 行为类型",
        "status state 状态 订单状态",
        "type kind activity",
    ),
    "basket": (
        "basket order salesorder invoice transaction receipt bestell bestellung rechnung beleg commande pedido 订单",
        "cart",
        "session usersession gasession visit",
    ),
}
_RANKS = {
    (role, stem): rank for role, groups in _STEMS.items() for rank, stems in enumerate(groups) for stem in stems.split()
}
# What may follow a stem, from the surest to the least sure.
_ID_ENDINGS = (
    "uniqueid",
    "id",
    "ids",
    "uuid",
    "uri",
    "",
    "s",
    "key",
    "code",
    "no",
    "nr",
    "number",
    "nummer",
    "idx",
    "index",
    "编号",
    "号",
)
BARE = _ID_ENDINGS.index("")
_LAST_WORDS = {"user": ("email", "username"), "item": ("sku", "asin", "isbn"), "basket": ()}
# A name such as seller_user_id or previous_page_id is that of someone or something else.
_OF_OTHERS = "seller staff cashier merchant vendor employee agent admin by first last next previous"
_VISITOR = re.compile(
    r"(id)?(anon|anonymous|cookie|distinct|client|(full)?visitor|(user)?pseudo|(domain|network)user)(id|uuid)?"
    r"|(device|browser)(id|uuid)"
)
_WEIGHTS = ("weight", "strength", "confidence", "affinity")
_NAME_ENDINGS = ("name", "title", "名称", "名")
_TITLES = (
    "title",
    "name",
    "标题",
    "片名",
    "名称",
    "titel",
    "titre",
    "título",
    "titulo",
    "label",
    "description",
    "bezeichnung",
)
_KNOWN = {*_TITLES, "id", "genres"}
_ROW_NUMBERS = {"", "id", "index", "row", "rowid", "no", "unnamed0", "序号", "编号"}
_FACTS = "price cost amount total revenue year month week age gender zip rank position genre genres category tag tags"
_CONTEXT = (
    "device platform os browser country region city province continent store shop branch channel language lang locale"
    " market segment tier gender sex age occupation daypart weekday zip zipcode postcode"
)
_OF_ITEMS = "item product sku origin original seller vendor supplier movie film video track book article"
_CONSUMED = r"(watch|play|listen|view|read|dwell|stay|engag|spent|complet)\w*"
_MEASURES = (
    r"time|duration|sec(ond)?s?|s|m(illi)?s(ec(ond)?s?)?|millis|min(ute)?s?|hours?|percent(age)?|pct|ratio|fraction"
)
# The s of "plays" is a plural, and that of "play s" is seconds.
_DURATION = re.compile(
    rf"(total )?({_CONSUMED}( |(?!s\b))({_MEASURES}|progress)|({_MEASURES}) {_CONSUMED}|time on \w+"
    rf"|duration|seconds|secs|minutes|ms)( in)?( ({_MEASURES}))?"
    r"|dwell|progress|completion( rate)?|播放时长|观看时长|停留时长"
)
_ABOUT_OTHERS = {
    "rating": {"avg", "average", "mean", "imdb", "rating", "ratings", "vote", "helpful", "word", "stock"},
    "event": set(),
    "time": {"release", "birth", "play", "watch", "dwell", "run"},
}
_VERBS = (
    ("played", r"\b(plays?|played|playcount|listen\w*|song|track|artist)\b"),
    ("watched", r"\bwatch(ed|time| time| ratio| seconds)\b"),
    ("viewed", r"\b(views?|clicks?|visits|page)\b"),
    ("bought", r"customer|buyer|shopper|household|order|invoice|basket|quantity|qty|purchase|sku|kunde|顾客|客户|订单"),
)
_PURCHASE = re.compile(r"(?i)purchas|buy|bought|order|transact|checkout|paid|sale|kauf|achat|compra|购买|下单")
TOTALS = ("total", "totals", "grand total", "sum", "average", "avg", "mean", "合计", "总计", "平均", "平均分")
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_DATE = re.compile(
    r"((Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?"  # a weekday
    r"(\d{1,4}[-/.年]\d\d?[-/.月]\d|\d\d?[ -][A-Za-z]{3,9}[ -]\d\d|[A-Za-z]{3,9} \d\d?, \d{4}"
    r"|(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)-\d\d-\d\d)"
)
CLOCK = r"^\s*(?:1899-12-3[01] |1904-01-01 )?(\d\d?:\d\d.*?)\s*$"  # a time of day; a workbook puts it on its day 0
MIDNIGHT = r"[ T]00:00:00(?:\.0+)?$"
YES_OR_NO = {"true": "1", "false": "0", "yes": "1", "no": "0"}
MISSING = frozenset(["", "nan", "na", "n/a", "#n/a", "<na>", "null", "none", "\\n", "-", "–", "—", "?"])

NO_ID = MISSING | {"(not set)", "(none)", "undefined"}
GUESTS = NO_ID | {"guest", "anonymous", "gast", "anonym", "invité", "anonyme", "invitado", "ospite", "游客", "ゲスト"}


class Match(NamedTuple):
    """How surely a name stands for a role; less is surer."""

    rank: int
    ending: int
    stem: str
    qualified: bool = False  # other words come first, as in domain_userid

    @property
    def doubts(self) -> tuple[int, bool, int]:
        return self.rank, self.qualified, self.ending

    @property
    def is_id(self) -> bool:
        """It ends as user_id or user does, and not as user_name."""
        return self.ending < len(_ID_ENDINGS)

    @property
    def stands_in(self) -> bool:
        """It has the role only if nothing else does, as a session or an order may be the user."""
        return self.rank >= 2


def simplified(name: str) -> str:
    """Drop what does not change a name: case, width, punctuation, a type after a colon, a unit in brackets."""
    name = unicodedata.normalize("NFKC", name[:200]).casefold()
    return re.sub(r":(token|float)\w*$|(?<=.)\(.*\)$|[\W_]", "", name)


def _words(name: str) -> list[str]:
    return words_of(name) or [""]


def _match_whole(simple: str, role: str) -> Match | None:
    for place, ending in enumerate(_ID_ENDINGS + _NAME_ENDINGS):
        stem = simple.removesuffix(ending)
        for each in (stem, stem.removeprefix("id")):
            if simple.endswith(ending) and (role, each) in _RANKS and (len(each) > 1 or each == simple):
                return Match(_RANKS[role, each], place, each)
    return None


def _match_id(name: str, role: str) -> Match | None:
    simple, words = simplified(name), _words(name)
    if found := _match_whole(simple, role):
        return found
    if words[-1] in _LAST_WORDS[role]:  # "Variant SKU"
        return Match(1, 1 if role == "item" else BARE, simple)
    if set(_OF_OTHERS.split()).intersection(words):
        return None
    for start in range(max(len(words) - 3, 1), len(words)):
        found = _match_whole("".join(words[start:]), role)
        # Without an ending such as id, add_to_cart_order and new_customer are about something else.
        if found and (found.ending < BARE or (role == "item" and not found.is_id)):
            return found._replace(rank=max(found.rank, 1), qualified=True)
    return None


def match(name: str, role: str) -> Match | None:
    if role in ("user", "item", "basket"):
        return _match_id(name, role)
    simple = simplified(name)
    if (role, simple) in _RANKS:
        return Match(_RANKS[role, simple], 0, simple)
    *before, last = _words(name)
    if role == "event" and before and _RANKS.get((role, before[-1] + last)) == 0:  # ecommerce_action_type
        return Match(0, 1, simple)
    if role == "time" and ((last in ("at", "on") and before) or simple.endswith(("时间", "日期"))):
        last = "time"
    # book_rating and play_count say what they hold by their last word; avg_rating and release_date are about an item.
    if len(last) == 1 or _RANKS.get((role, last), 3) == 3 or _ABOUT_OTHERS[role].intersection(before):
        return None
    return Match(_RANKS[role, last], 1, simple)


def is_status(name: str) -> bool:
    found = match(name, "event")
    return found is not None and found.rank == 1


def is_mark(name: str) -> bool:
    """Say whether a name is like returned, is_refunded or cancelled_at: one word, and at most some glue."""
    glue = ("is", "was", "has", "at", "on", "date", "flag", "order", "item")
    return len([word for word in _words(name) if word not in glue]) == 1


def is_visit(basket: Match) -> bool:
    """Say whether a basket's name is that of a visit, whose rows come one after another."""
    return basket.rank == 2


def is_later(name: str) -> bool:
    """Say whether a time's name is that of what follows an order."""
    return (
        re.search(r"paid|pay|ship|deliver|fulfil|cancel|refund|return|clos|complet|updat|modif", name.lower())
        is not None
    )


def says_verb(header: list[str], kind: str) -> str:
    """Return what people did to the items, where the columns' names hint at it."""
    words = " ".join(word for name in header[:100] for word in _words(name)) if kind != "ratings" else ""
    return next((verb for verb, pattern in _VERBS if re.search(pattern, words)), "")


def is_visitor(name: str) -> bool:
    """Say whether a name is that of a browser or an app, which has an id before anyone logs in."""
    words = _words(name)
    endings = ("".join(words[start:]) for start in range(len(words)) if start == 0 or words[-1].endswith("id"))
    return any(map(_VISITOR.fullmatch, endings))


def is_purchase(kind: str) -> bool:
    return role_of(kind) == "goal" and _PURCHASE.search(kind) is not None


def roles_of(name: str, rank: int = 3) -> set[str]:
    """Return the roles that a name stands for, at least as surely as `rank`."""
    ranks = dict.fromkeys(_STEMS, rank) | {"event": 0}  # a status or a type may be anything's
    return {role for role in _STEMS if (found := match(name, role)) and found.rank <= ranks[role]}


def says_kind(name: str) -> str | None:
    """Return whether a value column's name promises ratings, counts, durations or weights."""
    if is_duration(name):
        return "durations"
    if _words(name)[-1] in _WEIGHTS or "implicit" in _words(name):
        return "weights"
    found = match(name, "rating")
    return None if found is None else ("ratings", "ratings", "counts", None)[found.rank]


def is_duration(name: str) -> bool:
    """Say whether a name is like watch_time, ms_played, percent_watched or seconds."""
    return _DURATION.fullmatch(" ".join(_words(name))) is not None


def is_context(name: str) -> bool:
    """Say whether a name is like device, store_id or age_band. A device's id is that of a visitor."""
    words = set(_words(name))
    return bool(words & set(_CONTEXT.split())) and not words & set(_OF_ITEMS.split()) and not is_visitor(name)


def stands_for_a_user(name: str) -> bool:
    """Say whether a name is like User 7 or u7."""
    numbered = re.fullmatch(r"([^\W\d_]+?)(?:[ _]?\d+|[ _][A-Z])", name[:200])
    return numbered is not None and ("user", numbered[1].casefold()) in _RANKS


def title_rank(name: str) -> int | None:
    simple = simplified(name)
    if simple in _TITLES:
        return _TITLES.index(simple) * 2
    return 1 if simple.endswith(_NAME_ENDINGS) and (match(name, "item") or simple.endswith("title")) else None


def numbers_rows(name: str) -> bool:
    return simplified(name) in _ROW_NUMBERS


def is_fact(name: str) -> bool:
    return _words(name)[-1] in _FACTS.split()


def is_serial(name: str) -> bool:
    last = _words(name)[-1]
    return last in ("id", "key", "code", "no", "number") or last.endswith(("nr", "nummer"))


def is_other_fact(name: str) -> bool:
    """Say whether a name is that of something other than a rating, such as a price or another id."""
    return numbers_rows(name) or is_serial(name) or is_fact(name)


def is_number(text: str) -> bool:
    return len(text) < 100 and _NUMBER.fullmatch(text) is not None


def is_date(text: str) -> bool:
    return _DATE.match(text) is not None


def is_known(name: str) -> bool:
    """Say whether a name is a usual one in a ratings or an items file."""
    return bool(name) and not is_number(name) and bool(roles_of(name, 2) or simplified(name) in _KNOWN)
