"""`corate demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from corate.cli.options import RunOptions, WriteOptions
from corate.cli.recommend import for_reading
from corate.cli.terminal import say
from corate.errors import CorateError

_VIEWER = _SHOPPER = 1
_NEXT = """
Try next, with `demo` and `demo-shop` standing for this data or with a file of your own:
  corate recommend demo --rated "Vampire Ferry=5" --rated "Kitten Detectives=1"
  corate recommend demo-shop --user 1 --mode again --why
  corate similar demo-shop --item "Coffee Maker" --relation after
  corate evaluate demo-shop --mode next
  corate serve demo       then open http://127.0.0.1:8000 in a browser"""


def demo(
    writing: WriteOptions,
    running: RunOptions,
    files: Annotated[
        Path | None, Option(metavar="FOLDER", help="Only write the data there, as six CSV files. Overwrites nothing.")
    ] = None,
) -> None:
    """Recommend from two small made-up data sets: films, and a shop."""
    if files is not None:
        _export(files, writing)
        return
    _films(writing, running.seed)
    if writing.is_table and writing.output is None:  # a file or a program takes one table
        _shop(writing, running.seed)
    say(_NEXT)


def _export(folder: Path, writing: WriteOptions) -> None:
    from corate.demo.export import write_files

    if writing.format or writing.output:
        raise CorateError("--files writes the data and makes no list, so it takes neither --format nor -o.")
    say(f"Wrote made-up data: {', '.join(map(str, write_files(folder)))}.")


def _films(writing: WriteOptions, seed: int) -> None:
    from corate.demo import VIEWERS, tables
    from corate.fitting import fit
    from corate.reading.reader import read

    ratings, films = tables()
    seen = ratings.filter(user=_VIEWER).join(films.cast({"item": int}), on="item").sort("rating", "item")
    say(f"Made-up data: {len(ratings):,} ratings of {len(films)} invented films by {VIEWERS} invented viewers.")
    say(f"Viewer {_VIEWER} loved: {'; '.join(seen.filter(seen['rating'] == 5)['title'])}.")
    say(f"Viewer {_VIEWER} disliked: {'; '.join(seen.filter(seen['rating'] <= 2)['title'])}.")
    found = fit(read(ratings, items=films), seed=seed).recommend(_VIEWER, why=True)
    say("")
    writing.write([for_reading(found) if writing.is_table else found])


def _shop(writing: WriteOptions, seed: int) -> None:
    from corate.demo import SHOPPERS, shop_tables
    from corate.fitting import fit
    from corate.reading.reader import read

    events, products = shop_tables()
    say(f"\nA made-up shop: {len(events):,} views, carts, purchases and returns by {SHOPPERS} invented shoppers.")
    shop = fit(read(events, items=products), seed=seed)
    say(f"\nShopper {_SHOPPER}'s next basket:")
    writing.write([for_reading(shop.recommend(_SHOPPER, 5, mode="next", why=True))])
    say("\nFor a visitor with Spaghetti in the cart:")
    writing.write([for_reading(shop.recommend(cart=["Spaghetti"], n=3, why=True))])
