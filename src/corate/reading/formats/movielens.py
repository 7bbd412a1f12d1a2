"""MovieLens as GroupLens ships it."""

import os
import zipfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import polars as pl

from corate.errors import CorateError
from corate.files import atomic
from corate.progress import log, task
from corate.reading.table import first_line

NAMES = ("ml-latest-small", "ml-100k", "ml-1m", "ml-25m")
ADDRESS = "https://files.grouplens.org/datasets/movielens"
_LICENCE = (
    "MovieLens is by GroupLens Research, University of Minnesota. Its terms are in the archive's README:"
    " credit it, and ask GroupLens before any commercial use."
)
# The ratings of a folder or an archive, and the items file that goes with them.
COMPANIONS = {"u.data": "u.item", "ratings.dat": "movies.dat", "ratings.csv": "movies.csv"}
_GENRES = (
    "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy Film-Noir Horror Musical"
    " Mystery Romance Sci-Fi Thriller War Western"
)


def name_columns(frame: pl.DataFrame) -> pl.DataFrame | None:
    """Name the columns of `u.item`, joining its flags into genres; return None for another table."""
    genres = _GENRES.split()
    if (
        frame.width != 5 + len(genres)
        or not frame.select(pl.all_horizontal(pl.nth(range(5, 24)).is_in(["0", "1"])).all()).item()
    ):
        return None
    flagged = [pl.when(pl.nth(at) == "1").then(pl.lit(genre)) for at, genre in enumerate(genres, 5)]
    joined = pl.concat_str(flagged, separator="|", ignore_nulls=True)
    return frame.select(item=pl.nth(0), title=pl.nth(1), genres=joined, released=pl.nth(2))


class _Progress:
    """What Pooch expects of a progress bar."""

    def __init__(self, label: str, stack: ExitStack) -> None:
        self.total, self._label, self._stack = 0, label, stack
        self._advance: Any = None

    def update(self, size: int) -> None:
        self._advance = self._advance or self._stack.enter_context(task(self._label, self.total))
        self._advance(size)

    def reset(self) -> None:
        self._advance = lambda size: None

    close = reset


def _cause(error: Exception) -> str:
    from requests import exceptions

    if isinstance(error, exceptions.SSLError):
        return "the server's certificate could not be verified; REQUESTS_CA_BUNDLE can name your authority's"
    if isinstance(error, exceptions.ProxyError):
        return "the proxy cannot be reached, or refused"
    if isinstance(error, exceptions.ConnectionError | exceptions.Timeout):
        return "no connection"
    return getattr(error, "strerror", None) or first_line(error)


def fetch(name: str) -> Path:
    """Return a data set's archive from the cache, downloading it the first time."""
    import pooch

    folder = Path(os.environ.get("CORATE_CACHE") or pooch.os_cache("corate"))
    archive = folder / f"{name}.zip"
    if archive.is_file():
        return archive
    url = f"{os.environ.get('CORATE_MOVIELENS_URL', ADDRESS).rstrip('/')}/{name}.zip"
    by_hand = f"Get {url} another way and save it as {archive}"
    log.info(f"Downloading {url} to {folder}. {_LICENCE}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CorateError(f"Cannot make {folder}: {error.strerror}. Set CORATE_CACHE to another folder.") from error
    with atomic(archive) as draft, ExitStack() as stack:
        download = pooch.HTTPDownloader(_Progress(f"Downloading {name}", stack), chunk_size=1 << 16, timeout=20)
        try:
            download(url, str(draft), None)
        except (OSError, ValueError) as error:
            raise CorateError(f"Cannot download {name} ({_cause(error)}). {by_hand}") from error
        if not zipfile.is_zipfile(draft):
            raise CorateError(f"What came for {name} is not a whole zip archive. {by_hand}")
    return archive
