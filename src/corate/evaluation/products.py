"""Where items are variants, an evaluation is about products: another size of a wanted item is a hit."""

from dataclasses import replace

import numpy as np
import polars as pl

from corate.data.ids import Ids, as_ids, typed_like
from corate.data.ratings import Ratings
from corate.data.variants import with_items_as
from corate.evaluation.given import GivenLists
from corate.recommender.catalog.variants import Variants


class Products:
    """Each product goes by one variant: the available one with most users."""

    def __init__(self, followers: pl.Series, products: pl.Series) -> None:
        """`followers` are the ids of all other variants as text, and `products` those that they go by."""
        self._followers, self._products = followers, products

    @staticmethod
    def of(ratings: Ratings) -> "Products | None":
        grouping, items = ratings.grouping(), ratings.all_items()
        if grouping is None:
            return None
        numbers = np.arange(len(items))
        offered = numbers < len(items.rated)
        if items.available is not None:
            offered &= items.available
        chosen = Variants(grouping, items, ratings.feedback.scale).best_sellers(offered)[grouping.leads]
        followers = np.flatnonzero(chosen != numbers)
        ids = items.ids.values.cast(pl.String)
        return Products(ids[followers], ids[chosen[followers]])

    def _renamed(self, ids: pl.Series) -> pl.Series:
        return typed_like(as_ids(ids).cast(pl.String).replace(self._followers, self._products), ids)

    def ratings(self, ratings: Ratings) -> Ratings:
        renamed = self._renamed(ratings.items.values)
        items = Ids(renamed.unique().sort())
        feedback = with_items_as(ratings.feedback, items.find_all(renamed), len(items))
        catalog = ratings.catalog
        if catalog is not None:
            catalog = catalog.filter(~catalog["item"].is_in(self._followers.implode()))
        return replace(ratings, items=items, feedback=feedback, group="").with_catalog(catalog)

    def lists(self, given: GivenLists) -> GivenLists:
        """A product's second variant in a list takes up its row, and is no hit."""
        table = given.table.with_columns(item=self._renamed(given.table["item"])).sort("rank", maintain_order=True)
        return given._replace(table=table.unique(["user", "item"], keep="first", maintain_order=True))
