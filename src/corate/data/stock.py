"""Which columns of an items file say what can be sold."""

import math
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from corate.data.cells import NO_VALUE, as_number
from corate.data.kinds import words_of

AVAILABLE = "available"

_FILLERS = ("is", "has", "item", "product", "variant", "total", "current", "status", "state", "flag")
_FLAG = re.compile(r"available|availability|instock|onstock|forsale|sellable|salable|buyable|purchasable|lieferbar")
_OPPOSITE_FLAG = re.compile(r"soldout|outofstock|unavailable|discontinued")
_AMOUNT = re.compile(
    r"(stock|inventory)(quantity|qty|level|count|onhand)?|(quantity|qty|units)(instock|available|onhand)"
    r"|available(quantity|qty|units|stock)|onhand|(lager)?bestand|库存"
)
_TRACKING = re.compile(r"(track|manage)(stock|inventory|quantity)|(stock|inventory)(track(er|ed|ing)|manage(d|ment))")
_BACKORDERS = re.compile(r"(allow)?backorders?(allowed)?|(stock|inventory)policy|continueselling\w*")
_LISTING_FLAG = re.compile(r"published|active|enabled|visible|aktiv")
_UNLISTING_FLAG = re.compile(r"archived|deleted|draft|hidden|disabled|inactive")
_LISTING_STATE = re.compile(r"(status|state|visibility)$")
_LISTED = frozenset(["active", "publish", "published", "enabled", "visible", "live", "public", "online"])
_UNLISTED = frozenset(
    ["draft", "archived", "inactive", "disabled", "unpublished", "unlisted", "hidden", "private", "deleted", "trash"]
)
_YES = frozenset(["true", "t", "yes", "y", "ja", "oui", "sí", "1", "10"])  # 1.0, without its point
_NO = frozenset(["false", "f", "no", "n", "nein", "non", "0", "00"])
_IN_STOCK = re.compile(
    r"(https?schemaorg)?(instock|available|lowstock|limitedavailability|preorder|(on)?backorder"
    r"|(sofort)?(verfügbar|lieferbar)|auflager|vorrätig|enstock|dispon[ií](ble|bile|vel)|opvoorraad|有货)"
)
_SOLD_OUT = re.compile(
    r"(https?schemaorg)?(currently|temporarily)?"
    r"(outofstock|soldout|unavailable|notavailable|notinstock|nostock|discontinued"
    r"|ausverkauft|vergriffen|(derzeit|zurzeit)?nicht(mehr)?(verfügbar|lieferbar|vorrätig|auflager)"
    r"|épuisé|(en)?rupture(destock)?|agotado|esgotado|esaurito|(in|non?)dispon[ií](ble|bile|vel)"
    r"|uitverkocht|nietopvoorraad|缺货|售罄)"
)


class StockColumn(NamedTuple):
    name: str
    rules_out: Callable[[str], bool]  # of a cell
    is_amount: bool = False
    is_listing: bool = False  # it tells published items from drafts and archived ones


def _letters(text: str) -> str:
    return "".join(words_of(text))


def _name_key(name: str) -> str:
    words = words_of(name.removeprefix("g:"))  # the prefix of a product feed's fields
    return "".join(word for word in words if word not in _FILLERS)


def says_sold_out(cell: str) -> bool:
    """Read a cell that is a word, a yes or a no, or the amount in stock."""
    letters = _letters(cell)
    return letters in _NO or _SOLD_OUT.fullmatch(letters) is not None or as_number(cell) <= 0


def _says_yes(cell: str) -> bool:
    return _letters(cell) in _YES


def is_understood(cell: str) -> bool:
    """Say whether a cell about stock is one that `says_sold_out` can judge. Any other leaves its item on sale."""
    letters = _letters(cell)
    is_word = _IN_STOCK.fullmatch(letters) or _SOLD_OUT.fullmatch(letters)
    return bool(is_word) or _is_yes_or_no(cell) or cell.lower() in NO_VALUE or not math.isnan(as_number(cell))


def _is_yes_or_no(cell: str) -> bool:
    return _letters(cell) in _YES or _letters(cell) in _NO


def _says_not_published(cell: str) -> bool:
    return _letters(cell) in _NO or as_number(cell) < 0


def _says_unlisted(cell: str) -> bool:
    return _letters(cell) in _UNLISTED or _SOLD_OUT.fullmatch(_letters(cell)) is not None


def _says_untracked(cell: str) -> bool:
    return cell.lower() in NO_VALUE or _letters(cell) in _NO


def _allows_backorders(cell: str) -> bool:
    return _says_yes(cell) or _letters(cell) in ("continue", "notify", "allow", "allowed")


def is_about_stock(name: str) -> bool:
    """Say whether a column's name is that of stock, which changes by the hour and says nothing of taste."""
    return any(pattern.fullmatch(_name_key(name)) for pattern in (_FLAG, _OPPOSITE_FLAG, _AMOUNT))


def _holds_stock_words(cells: list[str]) -> bool:
    words = [_letters(cell) for cell in cells if cell]
    known = [word for word in words if _IN_STOCK.fullmatch(word) or _SOLD_OUT.fullmatch(word)]
    return 2 * len(known) > len(words)


def _holds_listing_states(cells: list[str]) -> bool:
    known = [cell for cell in cells if _letters(cell) in _LISTED or _letters(cell) in _UNLISTED]
    return 2 * len(known) > len(cells)


def stock_columns(samples: Iterable[tuple[str, list[str]]]) -> list[StockColumn]:
    """Find the columns that say what cannot be sold, from each one's name and its first cells.

    Amounts count only where no column says it outright, since a shop may sell what it has yet to get in.
    """
    outright, amounts, listings = [], [], []
    for name, cells in samples:
        key = _name_key(name)
        if _OPPOSITE_FLAG.fullmatch(key):
            outright.append(StockColumn(name, _says_yes))
        elif _FLAG.fullmatch(key) or _holds_stock_words(cells):
            outright.append(StockColumn(name, says_sold_out))
        elif _AMOUNT.fullmatch(key):
            amounts.append(StockColumn(name, says_sold_out, is_amount=True))
        elif _LISTING_FLAG.fullmatch(key) and cells and all(map(_is_yes_or_no, cells)):
            listings.append(StockColumn(name, _says_not_published, is_listing=True))
        elif _UNLISTING_FLAG.fullmatch(key) and cells and all(map(_is_yes_or_no, cells)):
            listings.append(StockColumn(name, _says_yes, is_listing=True))
        elif _LISTING_STATE.search(_letters(name)) and _holds_listing_states(cells):
            listings.append(StockColumn(name, _says_unlisted, is_listing=True))
    says_in_stock = any(column.rules_out is says_sold_out for column in outright)
    return outright + listings if says_in_stock else outright + amounts + listings


def waiver_of_amounts(name: str) -> Callable[[str], bool] | None:
    """For a column about stock tracking or backorders, return the test of a cell whose item sells with none left."""
    key = _name_key(name)
    if _TRACKING.fullmatch(key):
        return _says_untracked
    return _allows_backorders if _BACKORDERS.fullmatch(key) else None
