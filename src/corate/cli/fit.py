"""`corate fit`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from corate.cli.options import RatingsSource, ReadOptions, RunOptions, Spark, Spec, protect, text
from corate.cli.serve import SameData
from corate.errors import CorateError, require
from corate.progress import log


def fit(
    source: RatingsSource,
    output: Annotated[Path, Option("-o", "--output", metavar="MODEL", help="The model file, such as films.corate.")],
    running: RunOptions,
    reading: ReadOptions,
    model: Spec = None,
    store: Annotated[str | None, text("PATH_OR_URL", "Include what has been posted to corate serve.")] = None,
    same_data: SameData = False,
    spark: Spark = None,
    no_histories: Annotated[
        bool, Option("--no-histories", help="With --spark, leave users' ratings out of the file.")
    ] = False,
) -> None:
    """Fit a model and save it. Given a sweep such as knn:k=10/20/40, pick the best setting."""
    from corate import fitting
    from corate.files import require_writable
    from corate.models.spec import expand
    from corate.storage.container import is_model_file

    expand(model or "auto")  # a mistyped spec should not wait for a long read
    if no_histories and spark is None:
        raise CorateError("--no-histories goes with --spark.")
    if store is not None and spark is not None:
        raise CorateError("--store does not go with --spark. Add the stored ratings to the table that Spark reads.")
    protect(output, reading.items, reading.users)
    if not is_model_file(source):  # a model may be fitted again in place
        protect(output, source)
    require_writable(output)
    if spark is not None:
        from corate.cli import spark as on_spark

        recommender = on_spark.fit(spark, source, model or "auto", running.seed, not no_histories, reading)
    elif store is None:
        recommender = fitting.fit(reading.read(source), model or "auto", seed=running.seed)
    else:
        require("sqlalchemy", "sql")
        from corate.service.state.merge import fit_with_store
        from corate.service.state.model_versions import last_served, models_folder
        from corate.service.state.opening import open_store
        from corate.service.state.source_check import require_same_data

        live = open_store(store, create=False)
        protect(output, live.path)
        ratings = reading.read(source)
        if not same_data:
            require_same_data(ratings, live, last_served(models_folder(live.path), live.identity))
        recommender = fit_with_store(ratings, model or "auto", running.seed, live)
        live.close()
    recommender.save(output)
    log.info("Saved %s to %s.", recommender.model, output)
