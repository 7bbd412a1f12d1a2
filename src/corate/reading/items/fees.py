"""Lines of a shop's orders that are no product, such as postage."""

import polars as pl

from corate.data.fees import FEE_TITLE
from corate.data.items import Items
from corate.data.ratings import Ratings
from corate.forks import polars_works
from corate.wording import counted, shown

_MOST_NAMED = 6


def fee_finding(ratings: Ratings) -> str | None:
    """Name the lines that were sold, can be listed, and whose title, or else id, is that of a fee."""
    events = ratings.feedback.events
    has_baskets = events is not None and events.baskets is not None
    if not (has_baskets or ratings.verb == "bought") or not polars_works():  # a hint is not worth refusing a fit
        return None
    items = Items(ratings.items, ratings.catalog)
    ids = ratings.items.values.cast(pl.String)
    names = ids if items.titles is None else items.titles.head(len(ids)).fill_null(ids)
    fees = names.str.contains(FEE_TITLE).arg_true().to_list()
    if fees and items.available is not None:
        fees = [fee for fee in fees if items.available[fee]]
    if not fees:
        return None
    named = ", ".join(f"{shown(names[fee])} (id {ids[fee]})" for fee in fees[:_MOST_NAMED])
    if len(fees) > _MOST_NAMED:
        named += f" and {len(fees) - _MOST_NAMED:,} more"
    return (
        f"{counted(len(fees), 'item')} may be a fee and no product: {named}. To keep one out of every list, "
        "give it no in a column named available in the items file; --exclude does so for one question."
    )
