"""Skewed data must give even work. Nothing here starts Spark."""

import numpy as np
import polars as pl

from corate.reading.formats.frames import Frame
from corate.reading.options import Options
from corate.reading.rows.entries import collect


def test_blocks_have_equal_ratings_however_popular_the_top_items(on_spark):
    from corate.spark.links import balanced_blocks

    counts = np.random.default_rng(0).permutation(1_000_000 // np.arange(1, 5001))
    blocks = balanced_blocks(counts, 8)
    assert sorted(np.concatenate(blocks)) == list(range(5000))
    assert max(counts[block].sum() for block in blocks) < 1.01 * counts.sum() / 8


def test_ranges_have_equal_ratings_however_active_the_first_users(on_spark):
    from corate.spark.survey import Survey

    def survey(users):
        table = Frame.of(pl.DataFrame({"user": users, "item": 1}), "a chunk", "Polars")
        return Survey.of(collect(table, {"user": 0, "item": 1}, Options(), of_log=False), table.skipped)

    users = np.repeat(np.arange(3000), 2000 // np.arange(1, 3001) + 20)
    cuts, of_guests = survey(users[:5000]).join(survey(users[5000:])).ranges(8, ())
    sizes = np.bincount(np.searchsorted(cuts, users, "right"))
    assert (len(sizes), of_guests) == (8, 0)
    assert sizes.max() < 1.1 * len(users) / 8
