"""What `corate serve` was given, and what it held when it was last read."""

import hashlib
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_64

import corate
from corate.data.kinds import family_of
from corate.data.ratings import Ratings
from corate.errors import CorateError
from corate.recommender import Recommender
from corate.service.state.changes import PURCHASE
from corate.service.state.timing import Timing

_QUIET = 1.0  # seconds without a write, after which a file is taken to be whole
_MOST_WAITS = 10
_MOST_LOST = 0.2
_SAMPLED_TIMES = 100_000
_TEXT = (".csv", ".tsv", ".txt", ".dat", ".data", ".jsonl", ".ndjson")

Stamp = list[tuple[Path, int, int, int]]


class Summary(NamedTuple):
    """What a model file notes of its source."""

    fingerprint: str
    kind: str
    rows: int
    described_items: int
    ended_lines: list[str]  # the text files whose last line had its line break
    latest: int | None
    window: int | None
    earliest: int | None = None
    distinct_times: int = 0  # in a sample of the rows
    families: Mapping[str, tuple[int, int | None]] = {}  # how many events each has, and the time of its latest

    @staticmethod
    def noted_in(recommender: Recommender) -> "Summary":
        return Summary(**recommender.notes["source"])

    @property
    def timing(self) -> Timing:
        return Timing(self.latest, self.window)


class Snapshot(NamedTuple):
    recommender: Recommender  # fitted lazily, unless the source is a saved model
    summary: Summary
    stamp: Stamp
    settled: bool  # whether its files stayed the same while they were read

    @property
    def note(self) -> dict[str, Any]:
        return {"source": self.summary._asdict()}


@dataclass(frozen=True)
class Source:
    """It is sent to the process of each refit, so `read` must be picklable."""

    read: Callable[[], Recommender]
    settings: str  # the address and the options, which tell it from another source
    files: tuple[Path, ...] = ()  # the files and folders that `read` opens
    model_file: Path | None = None  # the one among them that is a saved model
    has_database: bool = False  # then only reading shows whether it has changed
    repeatable: bool = True  # a pipe is not
    same_data: bool = False  # the user vouches that the store is this source's

    @property
    def key(self) -> str:
        return xxh3_64(repr((corate.__version__, self.settings)).encode()).hexdigest()

    def _leaves(self) -> Iterator[Path]:
        for path in self.files:
            # Unlike Path's methods, os.path's do not raise where a folder is closed to this user.
            if os.path.isdir(path):  # it may hold the store and its models too
                inside = (each for each in sorted(path.rglob("*")) if ".db" not in str(each.relative_to(path)))
                yield from filter(os.path.isfile, inside)
            else:
                yield path

    def stamp(self) -> Stamp:
        """Return something that changes whenever one of the files does."""
        stamp = []
        for path in self._leaves():
            with suppress(OSError):  # reading it will name the cause
                found = path.stat()
                stamp.append((path, found.st_ino, found.st_size, found.st_mtime_ns))
        return stamp

    def wait_until_quiet(self) -> None:
        for _ in range(_MOST_WAITS):
            ages = [time.time() - written / 1e9 for *_, written in self.stamp()]
            if (youngest := min((age for age in ages if age >= 0), default=_QUIET)) >= _QUIET:
                return
            time.sleep(_QUIET - youngest)

    def snapshot(self) -> Snapshot:
        while True:
            stamp = self.stamp()
            ended = [str(path) for path in self._leaves() if _ends_its_line(path)]
            recommender = self.read()
            fingerprint = _fingerprint(recommender, self.model_file)
            # A model file replaced meanwhile would leave the old model noted with the new one's fingerprint.
            if (settled := self.stamp() == stamp) or self.model_file is None:
                break
        ratings = recommender.ratings
        rows = ratings.feedback.log.size if ratings.feedback.has_histories else 0
        described = 0 if ratings.catalog is None else _described(ratings.catalog)
        summary = Summary(fingerprint, ratings.feedback.scale.kind, rows, described, ended, *Timing.of(ratings))
        return Snapshot(recommender, _with_events_counted(summary, ratings) if rows else summary, stamp, settled)


def _with_events_counted(summary: Summary, ratings: Ratings) -> Summary:
    events = ratings.with_later_merged().feedback.log
    names = [family_of(kind) for kind in events.vocabulary or [PURCHASE]]
    families = {}
    for family in dict.fromkeys(names):
        is_akin = np.array([name == family for name in names])
        marked = np.ones(events.size, bool) if events.kinds is None else is_akin[events.kinds]
        latest = None if events.times is None else int(events.times.max(where=marked, initial=events.times.min()))
        families[family] = (int(marked.sum()), latest)
    if events.times is None:
        return summary._replace(families=families)
    sample = events.times[:: events.size // _SAMPLED_TIMES + 1]
    return summary._replace(families=families, earliest=int(events.times.min()), distinct_times=len(np.unique(sample)))


def _described(catalog: Any) -> int:
    return max((column.count() for column in catalog.drop("item")), default=0)


def _ends_its_line(path: Path) -> bool:
    if path.suffix.lower() in _TEXT:
        with suppress(OSError), path.open("rb") as file:
            file.seek(-1, 2)
            return file.read() == b"\n"
    return False


def require_whole(new: Snapshot, old: Summary, checksummed: bool) -> None:
    """Refuse what looks like a file that was cut short. A running service has nobody to ask."""
    advice = "If that is right, force the refit or restart the service."
    if new.summary.kind != old.kind:
        raise CorateError(f"The source now reads as {new.summary.kind}, and held {old.kind} before. {advice}")
    for name in {str(path) for path, *_ in new.stamp}.intersection(old.ended_lines) - set(new.summary.ended_lines):
        raise CorateError(f"{name} seems half-written: its last line has no line break, as it had before. {advice}")
    least = 1 - _MOST_LOST if new.settled else 1
    for what, unit, now, before in (
        ("source", "rows", new.summary.rows, 0 if checksummed else old.rows),
        ("items file", "items", new.summary.described_items, old.described_items),
    ):
        if now < least * before:
            raise CorateError(f"The {what} seems half-written: it has {now:,} {unit}, and had {before:,}. {advice}")


def _fingerprint(recommender: Recommender, model_file: Path | None) -> str:
    ratings, data = recommender.ratings, recommender.ratings.feedback
    digest = xxh3_64(repr((recommender.model, recommender.fitted.seed, data.scale)).encode())
    for table in (ratings.users.values.to_frame("id"), ratings.items.values.to_frame("id"), ratings.catalog):
        digest.update(b"" if table is None else table.write_csv().encode())
    if model_file is not None:
        with model_file.open("rb") as content:
            return hashlib.file_digest(content, lambda: digest).hexdigest()
    events = data.log
    digest.update(repr((events.vocabulary, ratings.zoned_times)).encode())
    # These are not in the model, but decide which posted events are.
    for table in (ratings.cancelled, None if ratings.basket_ids is None else ratings.basket_ids.to_frame("id")):
        digest.update(b"" if table is None else table.write_csv().encode())
    for array in (events.indptr, events.items, events.values, events.times, events.kinds, events.baskets):
        digest.update(b"" if array is None else array.data)
    for layer in ratings.facts.layers:
        digest.update(layer.users.to_frame().write_csv().encode() + layer.codes.tobytes())
    if events.facts is not None:
        digest.update(repr(ratings.facts.columns).encode() + events.facts.tobytes())
    if (shown := data.impressions) is not None:
        for column in (shown.indptr, shown.items, *shown.columns().values()):
            digest.update(np.ascontiguousarray(column).data)
    return digest.hexdigest()
