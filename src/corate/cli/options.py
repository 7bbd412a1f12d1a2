"""Options that several commands take."""

import os
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from corate.errors import CorateError

if TYPE_CHECKING:
    import polars as pl

    from corate.data.ratings import Ratings
    from corate.recommender import Recommender

_RATINGS_HELP = "A ratings file, folder or database URL, - for standard input, a MovieLens name, demo or demo-shop"
Source = Annotated[str, Argument(metavar="SOURCE", help=f"{_RATINGS_HELP}; or a saved model.")]
RatingsSource = Annotated[str, Argument(metavar="RATINGS", help=f"{_RATINGS_HELP}.")]
Spec = Annotated[
    str | None,
    Option(
        "--model",
        metavar="SPEC",
        help="auto (the default), knn, factor, ease, als, svd, textbook, baseline, popular, trending or repeat, "
        "with any settings: knn:similarity=pearson,k=40.",
    ),
]
Spark = Annotated[str | None, Option(metavar="MASTER", help="Run on this Spark master, such as spark://host:7077.")]


def text(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help)


@dataclass
class ReadOptions:
    """The keywords of `corate.read`."""

    items: Annotated[str | None, text("FILE", "A file of titles and other facts about the items.")] = None
    users: Annotated[str | None, text("FILE", "A file of facts about the users, such as a country.")] = None
    columns: Annotated[
        str | None,
        text(
            "ROLES",
            "Which column is which, by name or number: user=A,item=B,rating=C,time=D,event=E,basket=F,session=G,"
            "visitor=H,context=X|Y. In --items: id=I,title=J,available=K,group=L,features=M|N.",
        ),
    ] = None
    events: Annotated[
        str | None, text("NAME=ROLE,...", "What a kind of event means: goal, interest, against, shown or ignore.")
    ] = None
    kind: Annotated[str | None, text("ratings|counts|strengths|events", "What the values are.")] = None
    like: Annotated[float | None, text("RATING", "The lowest rating that counts as liked.")] = None
    zero: Annotated[str | None, text("rating|unrated", "What 0 means.")] = None
    strays: Annotated[str | None, text("drop|keep", "What to do with ratings far off the scale.")] = None
    blank_ids: Annotated[str | None, text("error|drop", "What to do with rows that lack a user or an item.")] = None
    missing: Annotated[str | None, text("MARKER", "The marker of a missing rating, such as 99 or ?.")] = None
    layout: Annotated[str | None, text("long|wide|wide-items", "A row per rating, per user or per item.")] = None
    header: Annotated[str | None, text("yes|no", "Whether the first row names the columns.")] = None
    separator: Annotated[str | None, text("CHARACTER", "What stands between fields; or tab, or space.")] = None
    decimal: Annotated[str | None, text("point|comma", "The decimal mark.")] = None
    dates: Annotated[str | None, text("dmy|mdy|ymd", "The order in dates such as 01/02/24.")] = None
    encoding: Annotated[str | None, text("NAME", "The text encoding, such as cp1251.")] = None
    sheet: Annotated[str | None, text("NAME", "The sheet of an Excel file.")] = None
    query: Annotated[str | None, text("SQL", "The query, or a table's name, when the source is a database.")] = None

    def given(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None}

    def read(self, source: str, times: bool = True) -> "Ratings":
        """Read ratings, or take those that a model file holds."""
        from corate.reading.reader import read
        from corate.recommender import load
        from corate.storage.container import is_model_file

        if is_model_file(source):
            return read(load(source).ratings.with_histories(), **self.given())
        if source in ("demo", "demo-shop") and not os.path.exists(source):
            from corate.demo import SOURCES

            ratings, items = SOURCES[source]()
            return read(ratings, items=self.items or items, **replace(self, items=None).given())
        return read(source, times=times, **self.given())

    def recommender(self, source: str, spec: str | None, seed: int, times: bool = False) -> "Recommender":
        """Open a saved model, or fit one lazily, so that only what the command asks for is learned.

        Times are read only if the model uses them, or if the question needs `times`.
        """
        from corate.fitting import fit
        from corate.models.spec import expand
        from corate.recommender import load
        from corate.storage.container import is_model_file

        if not is_model_file(source):
            uses_times = expand(spec or "auto")[0].uses_times
            return fit(self.read(source, times or uses_times), spec or "auto", seed=seed, lazy=True)
        roles = {role.partition("=")[0].strip() for role in (self.columns or "").split(",")}
        about_other_files = {"items", "users", "encoding"}
        if self.items and roles <= {"id", "title", "available"}:
            about_other_files.add("columns")
        fixed = [key.replace("_", "-") for key in self.given() if key not in about_other_files]
        if spec is not None or fixed:
            flag = "model" if spec is not None else fixed[0]
            raise CorateError(f"--{flag} applies to ratings, and {source} is a fitted model. Use corate fit.")
        saved = load(source)
        if self.users is not None:
            saved = saved.with_users(self.users, encoding=self.encoding)
        if self.items is None:
            return saved
        return saved.with_items(self.items, columns=self.columns, encoding=self.encoding)


@dataclass
class RunOptions:
    seed: Annotated[int, Option(metavar="N", min=0, max=2**32 - 1, help="The seed of any random choice.")] = 0
    threads: Annotated[int | None, Option(metavar="N", min=1, help="How many threads to use. Default: all.")] = None

    def __post_init__(self) -> None:
        if self.threads is not None:
            from corate.kernels.pool import set_threads

            set_threads(self.threads)
            os.environ.setdefault("POLARS_MAX_THREADS", str(self.threads))  # read when Polars is first imported


@dataclass
class WriteOptions:
    format: Annotated[Literal["table", "csv", "json"] | None, Option(help="How to print. Default: table.")] = None
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE", help="Write a .csv, .json or .parquet file.")
    ] = None

    @property
    def is_table(self) -> bool:
        return self.format == "table" or (self.format is None and self.output is None)

    def write(self, frames: "Iterable[pl.DataFrame]", inputs: Iterable[object] = ()) -> None:
        from corate.output import write

        protect(self.output, *inputs)
        write(frames, self.output, self.format)


_SQLITE_URL = re.compile(r"^sqlite[+\w]*:///(?:file:)?([^?]*).*")


def protect(output: Path | None, *inputs: object) -> None:
    """Refuse to write over a file that the command reads."""
    if output is None or not os.path.isfile(target := os.path.expanduser(output)):
        return
    paths = [
        os.path.expanduser(_SQLITE_URL.sub(r"\1", str(given))) for given in inputs if isinstance(given, str | Path)
    ]
    for folder in list(filter(os.path.isdir, paths)):
        from corate.reading.formats.sources import files_read

        paths += map(str, files_read(Path(folder)))
    if any(os.path.isfile(path) and os.path.samefile(path, target) for path in paths):
        raise CorateError(f"{output} is also an input, and writing there would destroy it. Choose another name.")
