"""A small, made-up news site. Every headline and click comes from this script."""

from datetime import datetime

import numpy as np
import polars as pl

# An article's headline is one of its section's subjects with one of its turns.
SECTIONS = {
    "Politics": (
        "Mayor; Town council; Treasury; Opposition; Senate",
        "backs the budget; delays the vote; faces an inquiry; drops the tax plan; calls for reform",
    ),
    "Sport": (
        "Harbour Rovers; Northfield United; Valley Athletic; Old Mill Rangers; Lakeside Town",
        "win the derby; sign a striker; lose on penalties; sack their coach; reach the final",
    ),
    "Business": (
        "Ferry firm; Biscuit maker; Regional bank; Steel works; Budget airline",
        "doubles its profit; cuts jobs; buys a rival; raises prices; opens abroad",
    ),
    "Science": (
        "Astronomers; Geologists; Marine biologists; Chemists; Botanists",
        "confirm a theory; publish a map; solve an old puzzle; win a grant; test a new probe",
    ),
}
_READERS, _VISITS = 800, 6000
_SPAN, _HALF_LIFE = 5 * 86_400, 8 * 3600  # seconds
_CLICKBAIT_SHARE = 0.1


def _articles(rng: np.random.Generator) -> pl.DataFrame:
    """`age` is in seconds before the end. The first articles are older than the log."""
    rows = [
        (f"{subject} {turn}", section)
        for section, (subjects, turns) in SECTIONS.items()
        for subject in subjects.split("; ")
        for turn in turns.split("; ")
    ]
    articles = pl.DataFrame(rows, ["title", "section"], orient="row")[rng.permutation(len(rows))]
    ages = np.linspace(_SPAN + _HALF_LIFE, 3600, len(rows)).astype(int)
    return articles.with_row_index("item", 1).with_columns(age=ages)


def news_tables(end: datetime, seed: int = 0) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return five days of clicks up to `end`, and the articles.

    Articles fade within a day. Each reader favours one section, and on phones that is mostly Sport.
    """
    rng = np.random.default_rng(seed)
    articles = _articles(rng)
    section_of = articles["section"].cast(pl.Enum(list(SECTIONS))).to_physical().to_numpy()
    published = articles["age"].to_numpy()
    appeal = rng.lognormal(0, 0.4, len(articles))
    usual_seconds = np.where(rng.random(len(articles)) < _CLICKBAIT_SHARE, 5, 90)
    has_phone = rng.random(_READERS) < 0.5
    favourites = rng.integers(len(SECTIONS), size=_READERS)
    favourites[has_phone & (rng.random(_READERS) < 0.6)] = list(SECTIONS).index("Sport")

    unread, clicks = np.ones((_READERS, len(articles)), bool), []
    for visit_age in np.sort(rng.integers(600, _SPAN, _VISITS))[::-1].tolist():
        reader, age = int(rng.integers(_READERS)), visit_age
        freshness = np.where(published >= age, 0.5 ** ((published - age) / _HALF_LIFE), 0)
        chances = appeal * freshness * unread[reader] * np.where(section_of == favourites[reader], 8, 1)
        for article in rng.choice(len(articles), rng.integers(1, 4), replace=False, p=chances / chances.sum()):
            seconds = int(usual_seconds[article] * rng.uniform(0.5, 1.5))
            clicks.append((age, reader + 1, article + 1, "phone" if has_phone[reader] else "desktop", seconds))
            unread[reader, article] = False
            age -= seconds

    time = pl.lit(end.replace(microsecond=0)) - pl.duration(seconds="age")
    log = pl.DataFrame(clicks, ["age", "user", "item", "device", "seconds"], orient="row")
    log = log.select(time.alias("time"), "user", "item", pl.lit("click").alias("event"), "device", "seconds")
    return log.sort("time", maintain_order=True), articles.with_columns(published=time).drop("age")
