"""`corate results`."""

import os
from typing import Annotated, Literal

from typer import Argument, Option

from corate.cli.options import WriteOptions, text
from corate.cli.terminal import say
from corate.errors import CorateError, require


def results(
    writing: WriteOptions,
    source: Annotated[str | None, Argument(metavar="[SOURCE]", help="What is served, or its store.")] = None,
    store: Annotated[str | None, text("PATH_OR_URL", "The service's store. Default: SOURCE.store.db.")] = None,
    by: Annotated[Literal["placement", "day"], Option(help="day splits each placement by day.")] = "placement",
    days: Annotated[int | None, Option(metavar="N", min=1, max=100_000, help="Only the latest days.")] = None,
) -> None:
    """Show what a service's recorded lists earned, and how its experiments stand."""
    for module in ("sqlalchemy", "pydantic"):
        require(module, "serve")
    import polars as pl

    from corate.service.results import experiments, sums
    from corate.service.results.reports import report
    from corate.service.state.default_store import store_for
    from corate.service.state.opening import open_store

    address = store or os.environ.get("CORATE_STORE") or (source and store_for(source))
    if not address:
        raise CorateError("Name the source that is served, or its store with --store.")
    kept = open_store(address, create=False)
    try:
        rows = sums.results(kept.database, by, days)
        reports = [report(kept.database, each) for each in experiments.every(kept.database)]
    finally:
        kept.close()

    columns = [name for name in sums.Result.model_fields if name != "made_up" and (name != "day" or by == "day")]
    writing.write([pl.DataFrame({name: [getattr(row, name) for row in rows] for name in columns})], [kept.path])
    if not rows:
        say("No list has been recorded. Ask the service for lists with a placement, such as placement=home.")
    for each in reports:
        say(f"Experiment {each.name}, at {each.placement}: {each.summary} {each.warning or ''}".rstrip())
