"""From a Spark table and a spec to an ordinary recommender."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from corate.arrays import Floats, Longs, Mask
from corate.data.events import LogTally
from corate.data.facts import Facts
from corate.data.ids import Ids
from corate.data.interactions import Interactions
from corate.data.ratings import Ratings
from corate.data.scale import Scale
from corate.data.variants import pooled
from corate.errors import CorateError, unknown
from corate.files import readers_of
from corate.fitting import say_pooled
from corate.kernels.rows import Rows
from corate.models.base import Model, checked_seed
from corate.models.baseline import Baseline
from corate.models.neighbours.knn import KNN
from corate.models.spec import parse
from corate.progress import log
from corate.reading.items.catalog import described, open_items, report
from corate.reading.items.file import ItemsFile
from corate.reading.options import Options
from corate.reading.reader import check_like, read
from corate.reading.rows.cleaning import check_named_kinds
from corate.reading.rows.titles import titles_of
from corate.recommender import Recommender, of_parts, pipeline_of
from corate.spark.cluster import plain_errors
from corate.spark.facts import learn_facts, no_events, with_facts
from corate.spark.parts import Part
from corate.spark.reading import deal, findings_of
from corate.spark.shards import Partitions, Whole
from corate.spark.source import Given
from corate.spark.tasks import cached, cut, each, fold, per_partition, uncut
from corate.wording import counted, plain

MODELS = ("auto", "knn", "factor", "ease", "als", "baseline", "popular", "trending", "repeat")
READING = tuple(name for name in read.__kwdefaults__ or () if name != "times")
ABOUT_ITEMS = ("items", "columns", "encoding")


def supported(spec: str | Model, histories: bool = True) -> Model:
    """Return the model that a spec names, if it can be fitted on Spark."""
    model = parse(spec)
    if model.name not in MODELS:
        raise CorateError(f"{model.name} runs only on one machine. Spark runs {', '.join(MODELS)}.")
    if isinstance(model, KNN):
        if model.axis != "item" or model.rank_by != "score":
            raise CorateError("On Spark, knn needs axis=item and rank_by=score: the others compare ratings on demand.")
        if not histories and model.predictor in ("centered", "zscore"):
            raise CorateError(f"predictor={model.predictor} needs the histories. Keep them, or use predictor=baseline.")
    return model


def options_of(reading: dict[str, Any]) -> Options:
    """Check the keywords of `corate.read`."""
    for key in reading.keys() - READING:
        raise unknown("option", key, READING)
    check_like(reading.get("like"))
    options = Options.of(**{key: value for key, value in reading.items() if key not in ("items", "users", "like")})
    if options.sheet or options.query:
        raise CorateError("Spark reads Parquet and CSV. Give corate.spark.fit a DataFrame of any other source.")
    return options


def items_file_of(reading: dict[str, Any]) -> ItemsFile | None:
    return None if reading.get("items") is None else open_items(reading["items"], options_of(reading))


def _rebound(recommender: Recommender, ratings: Ratings) -> Recommender:
    data = pooled(ratings.feedback, recommender.fitted.data.grouping, recommender.fitted.data.shape)
    parts = {name: part.with_data(data) for name, part in pipeline_of(recommender).models.parts().items()}
    return of_parts(ratings, parts, recommender.notes)


def without_histories(recommender: Recommender) -> Recommender:
    return _rebound(recommender, recommender.ratings.without_histories())


class _Sizes(NamedTuple):
    heights: dict[int, int]  # each partition's users
    item_counts: Longs
    is_shown: Mask  # for each item
    events: int
    has_events: bool
    has_baskets: bool
    tally: LogTally
    notes: Counter[str]

    @staticmethod
    def of(index: int, parts: Iterator[Part]) -> "Iterator[_Sizes]":
        for part in parts:
            rows, _, events, *_ = part.profiles()
            tally = LogTally(goals=rows.size) if events is None else events.tally()
            size, has_baskets = len(part.packed.indices), part.step_starts is not None
            notes = part.notes or Counter()
            is_shown = np.zeros(rows.width, bool)
            if part.impressions is not None:
                is_shown[part.impressions.items] = True
            yield _Sizes(
                {index: rows.height},
                rows.column_lengths(),
                is_shown,
                size,
                events is not None,
                has_baskets,
                tally,
                notes,
            )

    def join(self, other: "_Sizes") -> "_Sizes":
        return _Sizes(
            self.heights | other.heights,
            self.item_counts + other.item_counts,
            self.is_shown | other.is_shown,
            self.events + other.events,
            self.has_events or other.has_events,
            self.has_baskets,
            self.tally.join(other.tally),
            self.notes + other.notes,
        )


def partitioned(source: Any, reading: dict[str, Any], times: bool, stack: ExitStack) -> tuple[Ratings, Partitions]:
    """Read a source into cached partitions that last as long as `stack`. The `Ratings` have no histories."""
    options, items_file, users = options_of(reading), items_file_of(reading), reading.get("users")
    with ExitStack() as passing:
        dealt = deal(source, Given(options, items_file), times, passing)
        named_wrongly = check_named_kinds(dealt.dealing.name, dealt.dealing.kind_names, dealt.dealing.rules, options)
        parts, facts, rules = dealt.parts, Facts(), dealt.dealing.rules
        if dealt.dealing.context or users is not None:
            parts = per_partition(cached(per_partition(parts, cut), passing), uncut)
            facts = learn_facts(parts, users, dealt.read_as, options)
            parts = with_facts(parts, facts)
        pieces = cached(per_partition(parts, cut), stack)
        parts = per_partition(pieces, uncut)
        sizes: _Sizes = fold(per_partition(parts, _Sizes.of), _Sizes.join)
    findings = dealt.findings + named_wrongly + findings_of(sizes.notes)
    used, like = (sizes.item_counts > 0) | sizes.is_shown, reading.get("like")
    if not sizes.item_counts.any():
        raise CorateError(f"{dealt.dealing.name} has no ratings. {' '.join(findings)}")
    if not used.all():
        numbers, width = np.cumsum(used, dtype=np.int32) - np.int32(1), int(used.sum())
        pieces = cached(per_partition(each(parts, lambda part: part.renumbered(numbers, width)), cut), stack)

    def look_at_values(look: Callable[[Floats], Any]) -> list[Any]:
        return each(parts, lambda part: look(part.profiles().rows.values)).collect()

    scale = Scale.over(rules.kind, look_at_values, like, bool(rules.vocabulary), rules.meaning.unit)
    whole = Whole(scale, sizes.tally.shape(sizes.has_baskets, rules.vocabulary), sizes.has_events)
    heights = np.array([sizes.heights.get(at, 0) for at in range(parts.getNumPartitions())])
    shards = Partitions(pieces, heights, sizes.item_counts[used], whole)
    if rules.kind == "ratings" and not rules.vocabulary and (merged := sizes.events - shards.size):
        findings.append(f"Merged {counted(merged, 'repeated row')} for the same user and item.")
    told = [counted(sizes.events, "row"), counted(shards.n_users, "user"), counted(shards.n_items, "item")]
    context = f", with the facts {', '.join(column.name for column in facts.columns)}" if facts.columns else ""
    log.info(plain(f"Read {', '.join(told)}, in {counted(len(heights), 'partition')}{context}."))
    report(findings)
    items, nobody = Ids(dealt.dealing.items.values.filter(used)), Rows.empty(0, shards.n_items)
    ratings = Ratings(
        Ids(dealt.dealing.cuts.clear()),
        items,
        Interactions(nobody, scale, no_events(shards.n_items, facts), shape=whole.shape, has_histories=False),
        findings=tuple(findings),
        like=like,
        event_roles=options.events,
        readers=readers_of(source),
        verb=dealt.verb,
        read_as=dealt.read_as,
        facts=facts,
    )
    ratings = ratings if dealt.titles is None else ratings.with_catalog(titles_of(items, dealt.titles))
    return described(ratings, items_file, options), shards


def _by_product(ratings: Ratings, shards: Partitions) -> tuple[Interactions, Partitions]:
    """Return the data and the partitions that models learn from, in which a product's variants are one item."""
    if (grouping := ratings.grouping()) is None:
        return ratings.feedback, shards
    say_pooled(grouping)
    grouping = grouping._replace(users=shards.item_counts.astype(np.int32))
    shards = shards.pooled(grouping)
    return pooled(ratings.feedback, grouping, shards.whole.shape), shards


def learn(ratings: Ratings, shards: Partitions, model: Model, seed: int, predicts: bool = True) -> Recommender:
    """Fit through the partitions. The result still learns from them, until it is taken `without_histories`."""
    data, shards = _by_product(ratings, shards)
    fitted = (model if predicts else model.for_lists()).fit_on(shards, data, checked_seed(seed))
    fitted.prepare()
    recommender = Recommender(ratings, fitted)
    if not predicts:  # a baseline of no data takes no passes, and lists never consult it
        pipeline_of(recommender).models.fallbacks["baseline"] = Baseline().fit(ratings.feedback)
    return recommender


def fit(
    ratings: Any, model: str | Model = "auto", *, seed: int = 0, histories: bool = True, **reading: Any
) -> Recommender:
    """Fit a model to a Spark DataFrame, or to Parquet or CSV at a path. `reading` takes the keywords of `corate.read`.

    The histories stay on the driver's disk. Without them, the recommender answers only for given profiles.
    """
    chosen = supported(model, histories)
    with plain_errors(), ExitStack() as stack:
        known, shards = partitioned(ratings, reading, True, stack)
        recommender = without_histories(learn(known, shards, chosen, seed))
        if not histories:
            return recommender
        users, feedback = shards.histories()
        return _rebound(recommender, replace(known, users=users, feedback=feedback))
