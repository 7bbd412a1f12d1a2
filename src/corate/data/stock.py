"""Which columns of an items file say what can be sold."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from corate.data.cells import as_number
from corate.data.kinds import words_of

AVAILABLE = "available"

_FILLERS = ("is", "has", "item", "product", "variant", "total", "current", "status", "state", "flag")
_FLAG = re.compile(r"available|availability|instock|onstock|forsale|sellable|salable|buyable|purchasable|lieferbar")
_OPPOSITE_FLAG = re.compile(r"soldout|outofstock|unavailable|discontinued")
_AMOUNT = re.compile(
    r"(stock|inventory)(quantity|qty|level|count|onhand)?|(quantity|qty|units)(instock|available|onhand)"
    r"|available(quantity|qty|units|stock)|onhand|(lager)?bestand|库存"
)
_YES = frozenset(["true", "t", "yes", "y", "1", "10"])  # 1.0, without its point
_NO = frozenset(["false", "f", "no", "n", "0", "00"])
_IN_STOCK = re.compile(r"(https?schemaorg)?(instock|available|lowstock|preorder|(on)?backorder)")
_SOLD_OUT = re.compile(
    r"(https?schemaorg)?(currently|temporarily)?"
    r"(outofstock|soldout|unavailable|notavailable|notinstock|nostock|discontinued|ausverkauft)"
)


class StockColumn(NamedTuple):
    name: str
    rules_out: Callable[[str], bool]  # of a cell
    is_amount: bool = False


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


def is_about_stock(name: str) -> bool:
    """Say whether a column's name is that of stock, which changes by the hour and says nothing of taste."""
    return any(pattern.fullmatch(_name_key(name)) for pattern in (_FLAG, _OPPOSITE_FLAG, _AMOUNT))


def _holds_stock_words(cells: list[str]) -> bool:
    words = [_letters(cell) for cell in cells if cell]
    known = [word for word in words if _IN_STOCK.fullmatch(word) or _SOLD_OUT.fullmatch(word)]
    return 2 * len(known) > len(words)


def stock_columns(samples: Iterable[tuple[str, list[str]]]) -> list[StockColumn]:
    """Find the columns that say what is sold out, from each one's name and its first cells.

    Amounts count only where no column says it outright, since a shop may sell what it has yet to get in.
    """
    outright, amounts = [], []
    for name, cells in samples:
        key = _name_key(name)
        if _OPPOSITE_FLAG.fullmatch(key):
            outright.append(StockColumn(name, _says_yes))
        elif _FLAG.fullmatch(key) or _holds_stock_words(cells):
            outright.append(StockColumn(name, says_sold_out))
        elif _AMOUNT.fullmatch(key):
            amounts.append(StockColumn(name, says_sold_out, is_amount=True))
    says_in_stock = any(column.rules_out is says_sold_out for column in outright)
    return outright if says_in_stock else outright + amounts
