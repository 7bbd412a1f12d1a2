"""`corate serve`."""

import math
import os
import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from corate.cli.options import ReadOptions, RunOptions, Source, Spec, text
from corate.errors import CorateError, require
from corate.progress import log

if TYPE_CHECKING:
    from corate.recommender import Recommender
    from corate.service.state import source as served

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}

SameData = Annotated[bool, Option("--same-data", help="Use the store even if it seems to belong to other data.")]


def serve(
    source: Source,
    running: RunOptions,
    reading: ReadOptions,
    host: Annotated[str, text("ADDRESS", "Where to listen.")] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes any free port.")] = 8000,
    store: Annotated[
        str | None, text("PATH_OR_URL", "A SQLite file or a postgresql:// URL. Default: SOURCE.store.db.")
    ] = None,
    workers: Annotated[int, Option(metavar="N", min=1, max=256, help="How many processes answer requests.")] = 1,
    refit_every: Annotated[
        str | None,
        text(
            "TIME",
            "Refit this often if anything changed: 90 (seconds), 30m, 6h, 1d or never. "
            "Default: each minute, or ten times as long as a refit takes.",
        ),
    ] = None,
    keep: Annotated[
        str | None, text("TIME", "Remove posted events once they are this old, such as 400d. Default: never.")
    ] = None,
    access_log: Annotated[bool, Option("--access-log", help="Log each request's route, status and time.")] = False,
    no_key: Annotated[
        bool,
        Option(
            "--no-key",
            help="Answer anyone on this machine, on loopback only. "
            "Default: ask for CORATE_API_KEY, or for a key that is made and kept beside the store.",
        ),
    ] = False,
    made_up_traffic: Annotated[
        bool, Option("--made-up-traffic", help="Fill a demo's Results with simulated traffic, marked as such.")
    ] = False,
    model: Spec = None,
    same_data: SameData = False,
) -> None:
    """Run a live recommender, with an API and a page."""
    every = None if refit_every is None else _seconds(refit_every)
    kept_for = math.inf if keep is None else _keeping_time(keep)
    for module in ("fastapi", "uvicorn", "sqlalchemy", "prometheus_client"):
        require(module, "serve")
    from corate.demo import SOURCES as DEMOS
    from corate.service import server
    from corate.service.access import Access
    from corate.service.results import made_up
    from corate.service.state.building import install
    from corate.service.state.default_store import default_store
    from corate.service.state.model_versions import models_folder
    from corate.service.state.opening import open_store
    from corate.service.state.refit import Refitter
    from corate.service.state.store import StoreError

    is_demo = source in DEMOS and not os.path.exists(source)
    if made_up_traffic and not is_demo:
        raise CorateError("--made-up-traffic is only for a demo, such as: corate serve demo-shop --made-up-traffic")
    access = Access.choose(host, no_key, is_demo)
    store = store or os.environ.get("CORATE_STORE")
    if source == "-" and not store:
        raise CorateError("Ratings from standard input have no place for a store beside them. Give --store.")
    with server.bind(host, port) as listener:
        described = served_source(source, reading, model, running.seed, same_data)
        snapshot = described.snapshot()
        if not snapshot.recommender.ratings.feedback.has_histories:
            log.warning("This model holds no histories, so a user is known only by what is posted.")
        store = store or str(default_store(source, reading.sheet, reading.query, snapshot.recommender.ratings))
        try:
            kept = open_store(store, create=True)
        except StoreError as error:
            raise CorateError(f"{str(error).rstrip('.')}. --store names another place.") from None
        log.info("What is posted is kept in %s.", kept.name)
        try:
            key = access.key_for(kept)
            if made_up_traffic:
                made_up.fill(kept)
            versions = install(described, snapshot, kept, models_folder(kept.path))
            refitter = Refitter(described, snapshot.stamp, kept, versions, every, kept_for)
            del snapshot
            server.run(listener, kept, versions, refitter, key, workers, access_log)
        finally:
            kept.close_whole()


def _keeping_time(duration: str) -> float:
    """What is removed is gone, so a number that was meant as days must not be read as seconds."""
    if not re.fullmatch(r"\d+\.?\d* ?[smhd]", duration.strip()) or not float(duration.strip()[:-1]):
        raise CorateError(f"--keep takes a time with its unit, such as 400d or 12h, not {duration!r}.")
    return _seconds(duration)


def _seconds(duration: str) -> float:
    if duration.strip().lower() == "never":
        return math.inf
    found = re.fullmatch(r"(?P<number>\d+\.?\d*) ?(?P<unit>[smhd]?)", duration.strip())
    if not found or not float(found["number"]):
        raise CorateError(f"--refit-every takes a time such as 90s, 30m, 6h or 1d, or never, not {duration!r}.")
    return float(found["number"]) * _UNITS[found["unit"]]


def served_source(source: str, reading: ReadOptions, spec: str | None, seed: int, same_data: bool) -> "served.Source":
    from corate.service.state import source as served
    from corate.storage.container import is_model_file

    addresses = [address for address in (source, reading.items, reading.users) if address is not None]
    paths = [Path(os.path.abspath(os.path.expanduser(address))) for address in addresses if "://" not in address]
    files = [path for path in paths if path.is_dir() or (path.is_file() and not _is_sqlite(path))]
    databases = [path for path in paths if path.is_file() and path not in files]
    pipes = [path for path in paths if _is_pipe(path)]
    return served.Source(
        read=partial(_opened, source, reading, spec, seed),
        settings=repr((source if "://" in source else paths, reading.given(), spec, seed)),
        files=tuple(path for path in files if path not in pipes),
        model_file=paths[0] if is_model_file(source) else None,
        has_database=bool(databases) or len(paths) < len(addresses),
        repeatable="-" not in addresses and not pipes,
        same_data=same_data,
    )


def _is_pipe(path: Path) -> bool:
    """/dev/stdin and /dev/fd/3 count too, as they mean something else in the process of a refit."""
    is_device = path.is_relative_to("/dev") and not path.is_relative_to("/dev/shm")
    return is_device or path.is_fifo()


def _is_sqlite(path: Path) -> bool:
    """Its latest rows are in a journal, so the file does not show that it has changed."""
    if path.is_relative_to("/dev") or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def _opened(source: str, reading: ReadOptions, spec: str | None, seed: int) -> "Recommender":
    """Times are read whatever the model, since they say which rows are newer than the store's."""
    from corate.fitting import fit
    from corate.storage.container import is_model_file

    if is_model_file(source):
        return reading.recommender(source, spec, seed)
    return fit(reading.read(source), spec or "auto", seed=seed, lazy=True)
