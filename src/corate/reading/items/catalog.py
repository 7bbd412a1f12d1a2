"""Join an items file to the data set that it describes."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from corate.data.attributes import pointed_thousands_in
from corate.data.ids import Ids
from corate.data.items import Items
from corate.data.ratings import Ratings
from corate.data.stock import AVAILABLE
from corate.errors import CorateError, unknown
from corate.progress import log
from corate.reading.formats.sources import locate
from corate.reading.infer import names
from corate.reading.items.fees import fee_finding
from corate.reading.items.file import ItemsFile
from corate.reading.options import Options
from corate.wording import counted, plain, shown

_MOST_NAMED = 12  # columns
_MOST_VALUES = 5


def report(findings: tuple[str, ...] | list[str]) -> None:
    for finding in findings:
        log.warning(plain(finding))


def open_items(source: Any, options: Options, facts: Iterable[str] = ()) -> ItemsFile:
    if isinstance(source, Mapping) and all(isinstance(title, str) for title in source.values()):
        source = {"item": list(source), "title": list(source.values())}
    return ItemsFile(locate(source, Options(encoding=options.encoding), for_items=True).table, options, facts)


def _doubts(items: Items, frame: pl.DataFrame) -> list[str]:
    """Name the cells whose reading decides what is listed, and may be wrong."""
    doubts = []
    for name, cells in items.unknown_stock_cells().items():
        values = ", ".join(map(shown, cells[:_MOST_VALUES]))
        if len(cells) > _MOST_VALUES:
            values += f" and {len(cells) - _MOST_VALUES:,} more"
        advice = "Write 'out of stock' or 'no' for an item that cannot be sold"
        doubts.append(f"In {shown(name)}, did not understand {values}, so those items can be listed. {advice}.")
    for name in items.columns:
        if cell := pointed_thousands_in(frame[name]):
            advice = "If it is a decimal point, write a fourth decimal"
            doubts.append(f"In {shown(name)}, took the point in {shown(cell)} to group thousands. {advice}.")
    return doubts


def _stock_finding(items: Items) -> str | None:
    if items.available is None:
        return None
    columns = [name for name, marked in items.sold_out_by.items() if marked.any()]
    columns += [name for name in items.columns if name.casefold() == AVAILABLE]
    sold_out = counted(int((~items.available).sum()), "item")
    by = " and ".join(map(shown, columns))
    return f"By {by}, {sold_out} cannot be sold and will not be listed; --columns available=none overrides."


def catalog_of(items_file: ItemsFile, items: Ids | None) -> tuple[pl.DataFrame, list[str]]:
    table, frame = items_file.table, items_file.catalog(items)
    columns = ", ".join(frame.columns[:_MOST_NAMED])
    if frame.width > _MOST_NAMED:
        columns += f" and {frame.width - _MOST_NAMED} more"
    say = log.debug if table.form == "Polars" else log.info
    say(plain(f"Read {table.name} ({table.form}): {counted(len(frame), 'item')} with {columns}."))
    catalogued = Items(Ids(frame["item"].clear()), frame)
    if stock := _stock_finding(catalogued):
        say(plain(stock))
    findings = [*items_file.findings, *_doubts(catalogued, frame)]
    return frame, [f"{table.name}: {finding}" for finding in findings]


def _join(ratings: Ratings, items_file: ItemsFile) -> Ratings:
    """Give the items their facts. Titles that the log had stand in for those that the file lacks."""
    name, (frame, findings) = items_file.table.name, catalog_of(items_file, ratings.items)
    lacking = len(ratings.items) - int((ratings.items.find_all(frame["item"].unique()) >= 0).sum())
    if lacking == len(ratings.items):
        examples = f"its ids are like {shown(frame['item'][0])}, and the ratings' like {shown(ratings.items.values[0])}"
        advice = (
            "Ids must match exactly, letter case included. If another column holds them, name it with"
            " --columns id=NAME in the items file, or item=NAME in the ratings."
        )
        raise CorateError(f"{name} describes none of the rated items: {examples}. {advice}")
    if lacking:
        findings.append(f"{name} does not describe {counted(lacking, 'rated item')}.")
    report(findings)
    described, known = ratings.with_catalog(frame), ratings.catalog
    catalog = described.catalog
    if catalog is not None and known is not None and known.columns == ["item", "title"]:
        logged = known["title"].head(len(ratings.items)).extend_constant(None, len(catalog) - len(ratings.items))
        titles = catalog["title"].fill_null(logged) if "title" in catalog else logged
        catalog = catalog.select("item", titles, pl.exclude("item", "title"))
    return replace(described, catalog=catalog, findings=(*ratings.findings, *findings))


def _as_spelled(ratings: Ratings, role: str, given: tuple[str, ...]) -> tuple[str, ...]:
    """Return some columns' names as the catalog has them."""
    columns = [] if ratings.catalog is None else ratings.catalog.columns[1:]
    if given and not columns:
        raise CorateError(f"--columns {role} names columns of the items file. Give that file with --items.")
    spellings = {names.simplified(name): name for name in columns} | {name: name for name in columns}
    for name in given:
        if name not in spellings and names.simplified(name) not in spellings:
            raise unknown("column of the items file", name, columns)
    return tuple(spellings.get(name) or spellings[names.simplified(name)] for name in given)


def _role_in_items_file(options: Options, has_titles: bool) -> str | None:
    if options.id:
        return "id"
    if options.available:
        return AVAILABLE
    return "title" if options.title and options.title.lower() != "none" and not has_titles else None


def described(ratings: Ratings, items_file: ItemsFile | None, options: Options) -> Ratings:
    """Apply the items file, and what --columns says about it."""
    if items_file:
        ratings = _join(ratings, items_file)
    elif role := _role_in_items_file(options, has_titles=ratings.catalog is not None):
        raise CorateError(f"--columns {role} names a column of the items file. Give that file with --items.")
    if options.group is not None:
        group = "" if options.group.lower() == "none" else _as_spelled(ratings, "group", (options.group,))[0]
        ratings = replace(ratings, group=group)
    if options.features is not None:
        ratings = replace(ratings, features=_as_spelled(ratings, "features", options.features))
    if (fees := fee_finding(ratings)) and fees not in ratings.findings:
        report([fees])
        ratings = replace(ratings, findings=(*ratings.findings, fees))
    return ratings
