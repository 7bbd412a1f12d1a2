"""`corate evaluate` and `corate study`."""

import math
import shlex
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from typer import Option

from corate.cli.asking import Weigh
from corate.cli.options import RatingsSource, ReadOptions, RunOptions, WriteOptions, protect, text
from corate.cli.terminal import say
from corate.progress import log

if TYPE_CHECKING:
    import polars as pl

    from corate.data.ratings import Ratings
    from corate.evaluation.evaluate import Evaluation
    from corate.evaluation.report import TextTable
    from corate.evaluation.splits import SplitPlan
    from corate.evaluation.study import Study

Outcome = TypeVar("Outcome", "Evaluation", "Study")
# These describe the training source alone.
_NOT_FOR_TESTS = ("items", "users", "like", "query", "sheet")
_SPARE = ("precision", "recall", "coverage", "seconds")
_SHOWN = ("rmse", "rmse_sd", "mae", "ndcg", "ndcg_sd", "value", "auc", "recall_new", "recall_repeat", *_SPARE)


@dataclass
class Testing:
    test: Annotated[str | None, text("FILE", "Test on these ratings, after fitting on all of RATINGS.")] = None
    folds: Annotated[int | None, text("N", "Test on each of N parts in turn.")] = None
    holdout: Annotated[float | None, text("SHARE", "The share to test on. Default: 0.2.")] = None
    sample: Annotated[int | None, text("USERS", "Test only this many users, which is quicker on large data.")] = None
    report: Annotated[Path | None, text("FILE.html", "Write a self-contained page with the figures.")] = None
    figures: Annotated[Path | None, text("FILE", "Save the figures as one .png or .svg.")] = None

    def plan(self, seed: int, split: str | None = None, mode: str | None = None) -> "SplitPlan":
        from corate.evaluation.splits import SplitPlan

        return SplitPlan(self.test, self.folds, self.holdout, split, seed, self.sample, mode)


@dataclass
class _Job:
    """What the two commands share."""

    source: str
    testing: Testing
    writing: WriteOptions
    reading: ReadOptions
    plan: "SplitPlan"
    lists: Sequence[str] = ()

    @property
    def for_reading(self) -> bool:
        return self.writing.is_table and self.writing.output is None

    def read(self, times: bool) -> "tuple[Ratings, SplitPlan]":
        from corate.evaluation.given import read_test

        test = self.testing.test
        ratings = self.reading.read(self.source, times or test is not None)
        if test is None:
            return ratings, self.plan
        options = {key: value for key, value in self.reading.given().items() if key not in _NOT_FOR_TESTS}
        return ratings, replace(self.plan, test=read_test(test, ratings, self.plan.about_next_step, **options))

    def command(self, name: str, options: list[tuple[str, Any]]) -> str:
        from corate.evaluation.report import shareable

        words = ["corate", name, shareable(self.source)]
        given = [*options, ("test", self.testing.test), *self.plan.keywords().items(), *self.reading.given().items()]
        given += [("lists", path) for path in self.lists]
        given += [("report", self.testing.report), ("figures", self.testing.figures)]
        for key, value in given:
            if value is not None:
                spelled = shareable(str(value)) if key in ("test", "items", "lists") else str(value)
                words += [f"--{key.replace('_', '-')}", spelled]
        return shlex.join(words)

    def run(self, work: Callable[[], Outcome], show: Callable[[Outcome], None], command: str) -> Outcome:
        """Open every output, then work: a bad path should not wait for a long run."""
        from corate.evaluation.report import exporting

        inputs = (self.source, self.testing.test, self.reading.items, self.reading.users, *self.lists)
        done: Callable[[], Outcome] = cache(work)

        def tables() -> "Iterator[pl.DataFrame]":
            yield done().table

        for path in (self.testing.report, self.testing.figures):
            protect(path, *inputs)
        with exporting(self.testing.report, self.testing.figures) as export:
            if self.for_reading:
                show(done())
            else:
                self.writing.write(tables(), inputs)
            say("\n".join(["", *done().method, *done().verdict]))
            export(lambda: done().report(command))
        return done()


def evaluate(
    source: RatingsSource,
    testing: Testing,
    writing: WriteOptions,
    running: RunOptions,
    reading: ReadOptions,
    model: Annotated[
        list[str] | None,
        text("SPEC", "A model, or a sweep such as knn:k=10/20/40; may be given several times. Default: a line-up."),
    ] = None,
    split: Annotated[
        str | None,
        text(
            "time|replay|last|random|user|cold",
            "Hold out the latest rows, replay them as a live site would, or hold out each user's last step, any "
            "rows, a share of each user's, or whole items. Default: by time where the data allows.",
        ),
    ] = None,
    mode: Annotated[
        str | None,
        text("for-you|next|again|trending", "The mode to judge. Default: for-you; next with --split last or replay."),
    ] = None,
    lists: Annotated[
        list[str] | None, text("FILE", "Judge lists made elsewhere (user, rank, item); may be given several times.")
    ] = None,
    n: Annotated[int, Option("-n", "--n", metavar="N", help="The length of the lists.")] = 10,
    relevant: Annotated[
        str | None, text("RATING|all", "The lowest test rating that counts as a hit. Default: the liked level.")
    ] = None,
    value: Annotated[str | None, text("COLUMN", "Add what the hits are worth, by a column such as price.")] = None,
    weigh: Weigh = None,
) -> None:
    """Compare models on held-out events."""
    from corate.evaluation.evaluate import Evaluation
    from corate.evaluation.lineup import line_up
    from corate.evaluation.wanted import checked_relevant
    from corate.evaluation.worth import Worth
    from corate.recommender.request.checks import checked_n

    entries, length, level = line_up(model) if model else None, checked_n(n), checked_relevant(relevant)
    worth = Worth.of(value, weigh)
    job = _Job(source, testing, writing, reading, testing.plan(running.seed, split, mode), lists or ())

    def work() -> Evaluation:
        ratings, plan = job.read(times=not job.plan.hides_times)
        return Evaluation.run(ratings, entries, plan, length, level, lists or None, worth=worth)

    options = [*(("model", spec) for spec in model or ()), ("n", None if n == 10 else n), ("relevant", relevant)]
    options += [("value", value), *(("weigh", weight) for weight in weigh or ())]
    job.run(work, lambda evaluation: writing.write([_narrow(evaluation.table)]), job.command("evaluate", options))


def _narrow(table: "pl.DataFrame") -> "pl.DataFrame":
    """Keep the main columns, and on a terminal only as many as fit. The verdict gives the intervals."""
    import polars as pl

    seconds = (table["fit_seconds"] + table["score_seconds"]).round(2).cast(pl.Decimal(12, 2))
    table = table.with_columns(seconds=seconds)
    names = [name for name in _SHOWN if name in table and table[name].count()]
    if "recall_new" not in names or "recall_repeat" not in names:  # one part alone is the whole recall
        names = [name for name in names if not name.startswith("recall_")]
    room = shutil.get_terminal_size().columns - max(map(len, table["model"])) if sys.stdout.isatty() else math.inf
    while sum(max(len(name), 6) + 2 for name in names) > room and names[-1] in _SPARE:
        names.pop()
    return table.select("model", *names)


def study(
    source: RatingsSource, testing: Testing, writing: WriteOptions, running: RunOptions, reading: ReadOptions
) -> None:
    """Measure what overlap weighting gains in user-based kNN.

    With no option for output, it saves the four figures here as study.png, or under the next free name.
    """
    from corate.evaluation.study import SIMILARITIES, Study

    job = _Job(source, testing, writing, reading, testing.plan(running.seed))

    def show(done: Study) -> None:
        for similarity in SIMILARITIES:
            writing.write([_laid_out(done.grid(similarity))])

    done = job.run(lambda: Study.run(*job.read(times=False)), show, job.command("study", []))
    if not (writing.format or writing.output or testing.report or testing.figures):
        _save_new(done.report("").picture("png"))


def _laid_out(grid: "TextTable") -> "pl.DataFrame":
    """Return a table with two rows of headings as one column of lines, named by its title."""
    import polars as pl

    widths = [max(map(len, column)) + 1 for column in zip(grid.headings, *grid.rows, strict=True)]
    share = (len(widths) - 1) // len(grid.groups)
    groups = " " * widths[0]
    for start, group in zip(range(1, len(widths), share), grid.groups, strict=True):
        widths[start] += 2
        groups += f"   {f' {group} ':-^{sum(widths[start : start + share]) - 3}}"
    rows = ("".join(map(str.rjust, row, widths)) for row in [grid.headings, *grid.rows])
    return pl.DataFrame({grid.title: [groups, *rows, ""]})


def _save_new(picture: bytes) -> None:
    """Save a picture that nobody named, never over another file. The same picture is saved only once."""
    try:
        for number in count(1):
            path = Path(f"study-{number}.png" if number > 1 else "study.png")
            if path.is_file() and path.stat().st_size == len(picture) and path.read_bytes() == picture:
                break
            if not (path.exists() or path.is_symlink()):
                with path.open("xb") as file:
                    file.write(picture)
                break
        log.info("The four figures are in %s.", path)
    except OSError as error:
        log.warning("Cannot save the figures in this folder (%s). Name a place with --figures.", error.strerror)
