"""Which items are variants of one product, such as its sizes.

A product's events are pooled on its *lead*, the variant with the lowest number, so models know nothing of variants.
"""

import numpy as np
import polars as pl

from corate.arrays import Ints
from corate.data.cells import NO_VALUE
from corate.data.events import Events, LogShape
from corate.data.interactions import Grouping, Interactions, Profiles
from corate.data.items import Items
from corate.data.kinds import words_of
from corate.data.later import LaterEvents
from corate.data.scale import Scale

# Names without their spaces and punctuation, the likeliest first.
_PLAIN_NAMES = (
    *("itemgroupid", "gitemgroupid", "itemgroup", "handle", "urlhandle", "variantof", "variantgroup", "variantgroupid"),
    *("parentsku", "parentasin", "parentitem", "parentitemid", "parentproduct", "parentproductid"),
)
# These may also name a category or an owner, so the items must look like variants.
_DOUBTFUL_NAMES = ("parent", "parentid", "group", "groupid", "productid")
_MOST_UNTITLED = 12  # variants of the mean product, where only that can tell them from a category
_SAMPLE = 200


def _key(name: str) -> str:
    return "".join(words_of(name))


def leads_by(items: Items, column: str) -> Ints:
    """Return each item's lead. A blank cell makes a product of its own, which others may name as their parent."""
    attribute = items.attribute(column)
    numbers = np.arange(len(items), dtype=np.int32)
    names_items = _key(column).startswith(("parent", "variantof"))
    blanks = NO_VALUE | {"0"} if names_items and items.find("0") < 0 else NO_VALUE
    codes = np.where(attribute.where_cell(lambda cell: cell.lower() in blanks), 0, attribute.codes)
    for code in np.unique(codes[codes > 0]).tolist() if names_items else ():
        parent = items.find(attribute.cells[code].removeprefix("id:"))
        if parent >= 0 and codes[parent] == 0:
            codes[parent] = code
    firsts = np.full(len(attribute.cells), len(items), np.int32)
    np.minimum.at(firsts, codes, numbers)
    return np.where(codes > 0, firsts[codes], numbers)


def _look_like_variants(items: Items, column: str) -> bool:
    """Variants have about the same title. With no titles, only a `parent` with few children counts."""
    leads = leads_by(items, column)
    followers = np.flatnonzero(leads != np.arange(len(leads)))
    if not len(followers):
        return False
    if items.titles is None:
        products = len(np.unique(leads[followers]))
        return _key(column).startswith("parent") and len(followers) < _MOST_UNTITLED * products

    def is_like_its_lead(item: int) -> bool:
        own, other = (set(words_of(items.title(each) or "")) for each in (item, int(leads[item])))
        return 2 * len(own & other) >= min(len(own), len(other))

    sample = followers[:: len(followers) // _SAMPLE + 1].tolist()
    return sum(map(is_like_its_lead, sample)) >= 0.9 * len(sample)


def group_column(items: Items) -> str | None:
    """Find the column that ties variants, by its name."""
    name_of = {_key(name): name for name in items.columns}
    for key in (*_PLAIN_NAMES, *_DOUBTFUL_NAMES):
        if key in name_of and (key in _PLAIN_NAMES or _look_like_variants(items, name_of[key])):
            return name_of[key]
    return None


def grouping_of(items: Items, data: Interactions, column: str | None) -> Grouping | None:
    """Return the variants, unless no product has two. Without a `column`, it is found by its name."""
    column = column or group_column(items)
    if column is None:
        return None
    leads = leads_by(items, column)
    if np.array_equal(leads, np.arange(len(leads))):
        return None
    return Grouping(column, leads, data.by_user.column_lengths().astype(np.int32))


def leads_of(leads: Ints, items: np.ndarray) -> Ints:
    """An item that `leads` does not cover, and -1, is its own lead."""
    is_covered = (items >= 0) & (items < len(leads))
    return np.where(is_covered, leads.take(items, mode="clip"), items).astype(np.int32, copy=False)


def pooled_events(events: Events | None, leads: Ints) -> Events | None:
    return None if events is None else events._replace(items=leads_of(leads, events.items))


def with_items_as(
    data: Interactions, numbers: Ints, width: int, grouping: Grouping | None = None, shape: LogShape | None = None
) -> Interactions:
    """Return the data in which each event is of its item's new number. Several items may have one."""
    log = data.log._replace(items=leads_of(numbers, data.log.items), width=width)
    impressions = pooled_events(data.impressions, numbers)
    return Interactions(
        log.aggregate(data.scale.kind),
        data.scale,
        None if data.events is None else log,
        attributes=None if grouping is None else _of_leads(data.attributes, grouping),
        shape=shape,
        has_histories=data.has_histories,
        merged=data.merged,
        impressions=impressions and impressions._replace(width=width),
        grouping=grouping,
    )


def _of_leads(attributes: pl.DataFrame | None, grouping: Grouping) -> pl.DataFrame | None:
    """The other variants now have no events. Described, they would pass for new items that nobody wants."""
    if attributes is None:
        return None
    followers = np.flatnonzero(grouping.leads != np.arange(len(grouping.leads)))
    columns = [cells.clone().scatter(followers, None) for cells in attributes if cells.name != grouping.column]
    return pl.DataFrame(columns) if columns else None


def pooled(data: Interactions, grouping: Grouping | None, shape: LogShape | None = None) -> Interactions:
    """Return the data as models learn from it. `shape` is the result's, where that is known."""
    return data if grouping is None else with_items_as(data, grouping.leads, data.n_items, grouping, shape)


def pooled_profiles(profiles: Profiles, leads: Ints, scale: Scale) -> Profiles:
    """Return profiles in which each event is of its item's lead."""
    log = Events.of_rows(profiles.rows) if profiles.events is None else profiles.events
    log = log._replace(items=leads_of(leads, log.items))
    return profiles._replace(
        rows=log.aggregate(scale.kind),
        events=None if profiles.events is None else log,
        impressions=pooled_events(profiles.impressions, leads),
    )


def pooled_later(later: LaterEvents, leads: Ints) -> LaterEvents:
    histories = later.histories._replace(items=leads_of(leads, later.histories.items))
    return later._replace(histories=histories, impressions=pooled_events(later.impressions, leads))
