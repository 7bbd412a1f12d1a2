"""Record fully fitted model files, and all that they hold: `python tests/formats/record_whole.py FOLDER`.

Run it once, with the release that is to be kept readable. It never replaces a file.
"""

import json
import sys
from datetime import datetime
from pathlib import Path

import polars as pl

import corate
from corate.demo.films import tables
from corate.demo.news import news_tables
from corate.demo.shop import shop_tables

SAUCE = {"item": 900, "title": "Spicy Tomato Pasta Sauce", "category": "Pantry", "brand": "Nonna Pia", "price": 2.1}
FILM = {"item": 900, "title": "Vampire Graveyard Ferry", "genres": "Horror"}
ARTICLE = {"item": 900, "title": "The cup final goes to penalties", "section": "Sport"}


def recommenders():
    events, products = shop_tables()
    shop = corate.fit(events.filter(pl.col("user") <= 40), "auto:head=60,trend=0.5", seed=3, items=products)
    yield "shop", shop.with_items(pl.DataFrame([SAUCE]))

    ratings, films = tables()
    some_users = ratings["user"].unique().sort().head(60).implode()
    cinema = corate.fit(ratings.filter(pl.col("user").is_in(some_users)), "auto:head=60", items=films)
    yield "films", cinema.with_items(pl.DataFrame([FILM]))

    in_threes = products.with_columns(item_group_id=pl.int_range(pl.len()) // 3)
    sizes = corate.fit(events.filter(pl.col("user") <= 40), "auto:head=60", items=in_threes)
    yield "variants", sizes.with_items(pl.DataFrame([SAUCE]))

    yield "news", _news().with_items(pl.DataFrame([ARTICLE]))


def _news():
    """A log with durations, context, users' facts and impressions, whose last rows come after the fit."""
    clicks, articles = news_tables(datetime(2026, 6, 1))
    clicks = clicks.filter(pl.col("user") <= 100)
    ignored = clicks.with_columns(item=pl.col("item") % len(articles) + 1, event=pl.lit("impression"), seconds=None)
    log = pl.concat([clicks, ignored], how="vertical_relaxed").sort("time", maintain_order=True)
    readers = pl.DataFrame({"user": range(1, 101), "country": ["DE", "FR"] * 50})
    return corate.fit(log.head(-60), items=articles, users=readers).with_events(log.tail(60))


def contents(rec):
    """Return what must survive any change of scoring: every event, item, setting and predicted rating."""
    ratings, items = rec.ratings, rec.ratings.catalog["item"]
    found = {"items": ratings.catalog, "settings": pl.DataFrame({"model": [str(rec.model)]})}
    if ratings.feedback.has_histories:
        found["events"] = ratings.to_events()
    if ratings.feedback.impressions is not None:
        found["impressions"] = ratings.to_impressions()
    if ratings.later is not None:
        found["later"] = ratings.with_later_merged().to_events().tail(200)
        found["next"] = rec.recommend(1, mode="next", context="device=phone").select("item", "score").sort("item")
    if ratings.feedback.scale.kind == "ratings":
        rated = {items[0]: 5, items[1]: 1, items[2]: 4}
        found["predicted"] = pl.DataFrame({"predicted": [rec.predict(item=item, rated=rated) for item in items]})
        if ratings.feedback.has_histories:
            found["pairs"] = rec.predict_pairs(ratings.to_frame().select("user", "item").gather_every(7))
    found["similar"] = rec.similar(900, n=20).select("item", "similarity").sort("item")
    return found


def record(folder):
    folder.mkdir(parents=True)
    for name, rec in recommenders():
        rec.save(folder / f"{name}.corate")
    recorded = {}
    for path in sorted(folder.glob("*.corate")):
        tables = contents(corate.load(path))
        recorded[path.stem] = {name: table.to_dict(as_series=False) for name, table in tables.items()}
    (folder / "contents.json").write_text(json.dumps(recorded) + "\n")


if __name__ == "__main__":
    record(Path(sys.argv[1]))
