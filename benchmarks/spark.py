"""Time corate and Spark MLlib on one cluster. Each job runs alone: python -m benchmarks.spark JOB DATA.

A time runs from the Parquet file to the result, in a fresh session whose executors have started.
"""

import argparse
import json
import os
import resource
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import psutil

import corate
from benchmarks import scorer
from benchmarks.prepare import data_set

# MLlib's defaults, and settings that do better on explicit and on implicit feedback.
_ALS_SETTINGS = (
    {},
    {"rank": 50, "regParam": 0.15},
    {"implicitPrefs": True},
    {"implicitPrefs": True, "rank": 20, "alpha": 0.2},
)


def knn(spark: Any, path: str, scratch: Path) -> None:
    """Plain cosine, the best 100 for each item, and the whole model file."""
    corate.spark.fit(path, "knn:weighting=none").save(scratch / "model.corate")


def knn_alone(spark: None, path: str, scratch: Path) -> None:
    corate.fit(corate.read(path, times=False), "knn:weighting=none").save(scratch / "model.corate")


def column_similarities(spark: Any, path: str, scratch: Path) -> None:
    """Cosines of all pairs, only counted. The ratings never leave Java."""
    from pyspark.mllib.common import callMLlibFunc
    from pyspark.mllib.linalg.distributed import CoordinateMatrix

    entries = spark.read.parquet(path).selectExpr("bigint(user)", "bigint(item)", "double(rating)")
    rows = CoordinateMatrix(callMLlibFunc("createCoordinateMatrix", entries, 0, 0)).toRowMatrix()
    rows._java_matrix_wrapper._java_model.rows().cache()
    rows._java_matrix_wrapper._java_model.columnSimilarities().entries().count()


def auto(spark: Any, path: str, scratch: Path) -> None:
    corate.spark.write_all(path, "auto", to=scratch / "lists")


def auto_frame(spark: Any, path: str, scratch: Path) -> None:
    """From a DataFrame to a DataFrame, so that every value passes through Java."""
    corate.spark.recommend_all(spark.read.parquet(path), "auto").write.parquet(str(scratch / "lists"))


def factor_frame(spark: Any, path: str, scratch: Path) -> None:
    """The same with the model that is nearest to MLlib's."""
    corate.spark.recommend_all(spark.read.parquet(path), "factor").write.parquet(str(scratch / "lists"))


def auto_alone(spark: None, path: str, scratch: Path) -> None:
    corate.fit(path).recommend_all().write_parquet(scratch / "lists.parquet")


def als(spark: Any, path: str, scratch: Path, **settings: int) -> None:
    """At its defaults, rank 10 and 10 iterations. Its lists still hold the items that users have rated."""
    from pyspark.ml.recommendation import ALS

    model = ALS(seed=0, **settings).fit(spark.read.parquet(path))
    model.recommendForAllUsers(10).write.parquet(str(scratch / "lists"))


def als_blocks(spark: Any, path: str, scratch: Path) -> None:
    """The same with a block for each core, as corate has, in place of ten."""
    cores = spark.sparkContext.defaultParallelism
    als(spark, path, scratch, numUserBlocks=cores, numItemBlocks=cores)


def _factors(frame: Any, count: int) -> np.ndarray:
    ids, vectors = zip(*frame.collect(), strict=True)
    factors = np.zeros((count, len(vectors[0])), np.float32)
    factors[list(ids)] = vectors
    return factors


def accuracy(spark: Any, name: str, scratch: Path) -> None:
    """Score both sides on a real set. MLlib is given the mean for unknown ids, and its lists lose rated items."""
    from pyspark.ml.recommendation import ALS

    data = data_set(name)
    train, test, shape = data.columns("train"), data.columns("test"), data.matrix("train").shape
    pl.DataFrame(train).write_parquet(scratch / "train.parquet")
    ratings = spark.read.parquet(str(scratch / "train.parquet"))
    for spec in ("auto", "factor"):
        ours = corate.spark.fit(ratings, spec)
        predicted = ours.predict_pairs(pl.DataFrame(test).drop("rating"))["predicted"]
        lists = pl.DataFrame(corate.spark.recommend_all(ours).toArrow())
        judged = lists.filter(pl.col("user").is_in(data.judged_users()))
        ndcg = scorer.ndcg(data, judged["item"].to_numpy().reshape(-1, 10))
        print(f"{spec}: RMSE {scorer.rmse(data, predicted):.4f}, nDCG {ndcg:.4f}")
    for settings in _ALS_SETTINGS:
        model = ALS(seed=0, numUserBlocks=2, numItemBlocks=2, **settings).fit(ratings)
        users, items = _factors(model.userFactors, shape[0]), _factors(model.itemFactors, shape[1])
        products = np.einsum("ij,ij->i", users[test["user"]], items[test["item"]])
        predicted = np.where(products, products, train["rating"].mean())
        rmse = scorer.rmse(data, predicted.clip(train["rating"].min(), train["rating"].max()))
        ndcg = scorer.ndcg_of_scores(data, lambda some, users=users, items=items: users[some] @ items.T)
        print(f"ALS {settings}: RMSE {rmse:.4f}, nDCG {ndcg:.4f}")


_MLLIB = (column_similarities, als, als_blocks, accuracy)
JOBS = {job.__name__.replace("_", "-"): job for job in (knn, auto, auto_frame, factor_frame, *_MLLIB)}
ALONE = {"knn-alone": knn_alone, "auto-alone": auto_alone}


class Peaks(threading.Thread):
    """Samples the memory that no file backs, for the driver and for each executor with its Python workers."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.peaks: Counter[str] = Counter()

    def _sample(self) -> Counter[str]:
        own, now, owners = psutil.Process(), Counter[str](), {os.getpid(): "driver"}
        for process in [own, *own.children(recursive=True)]:
            with suppress(psutil.Error, KeyError):
                if "org.apache.spark.executor.CoarseGrainedExecutorBackend" in (words := process.cmdline()):
                    owners[process.pid] = f"executor {words[words.index('--executor-id') + 1]}"
                owner = owners[process.pid] = owners.get(process.pid) or owners[process.ppid()]
                memory = process.memory_info()
                for name in (owner, f"{owner}, {'Java' if process.name() == 'java' else 'Python'}"):
                    now[name] += memory.rss - memory.shared
        return now

    def run(self) -> None:
        while True:
            self.peaks |= self._sample()
            time.sleep(0.25)


def _report_stages(events: Path) -> None:
    stages: dict[int, list[tuple[float, int]]] = defaultdict(list)
    for file in events.rglob("events_*"):
        for event in map(json.loads, file.read_text().splitlines()):
            if metrics := event.get("Task Metrics"):
                shuffled = metrics["Shuffle Write Metrics"]["Shuffle Bytes Written"]
                stages[event["Stage ID"]].append((metrics["Executor Run Time"] / 1000, shuffled))
    print("stage tasks  seconds  slowest  shuffled MB")
    for stage, tasks in stages.items():
        seconds, shuffled = np.array(tasks).T
        print(f"{stage:5} {len(tasks):5} {seconds.sum():8.1f} {seconds.max():8.1f} {shuffled.sum() / 1e6:12.1f}")


def _parquet(data: str) -> str:
    if os.path.isfile(data):
        return data
    csv = data_set(data).csv
    if not (path := csv.with_suffix(".parquet")).exists():
        pl.scan_csv(csv).sink_parquet(path)
    return str(path)


def _timed(work: Callable[[], None], limit: float) -> str:
    """Return how long the work took, or that it was not done in time."""
    start, failures = time.perf_counter(), []
    threading.excepthook = lambda failure: failures.append(failure.exc_value)
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    thread.join(limit)
    if failures:
        raise failures[0]
    return f"{'stopped after ' * thread.is_alive()}{time.perf_counter() - start:.1f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=[*JOBS, *ALONE])
    parser.add_argument("data", help="a data set's name, such as 10m, or a Parquet file")
    parser.add_argument("--master", default="local-cluster[2,1,2048]")
    parser.add_argument("--heap", default="1g", help="of the driver and of each executor")
    parser.add_argument("--cap", type=int, metavar="MiB", help="the most data memory that any one process may take")
    parser.add_argument("--limit", type=float, default=3600, help="seconds after which the job is stopped")
    parser.add_argument("--stages", action="store_true", help="log and print the stages, which takes some time")
    given = parser.parse_args()
    source = given.data if given.job == "accuracy" else _parquet(given.data)
    if given.cap:
        resource.setrlimit(resource.RLIMIT_DATA, (given.cap << 20, given.cap << 20))
    (peaks := Peaks()).start()
    with tempfile.TemporaryDirectory() as folder:
        scratch, start = Path(folder), time.perf_counter()
        if given.job in ALONE:
            print(given.job, _timed(lambda: ALONE[given.job](None, source, scratch), given.limit))
        else:
            settings = {"spark.eventLog.enabled": str(given.stages).lower(), "spark.eventLog.compress": "false"}
            settings |= {"spark.eventLog.dir": folder, "spark.executor.memory": given.heap}
            settings["spark.driver.memory"] = given.heap
            if JOBS[given.job] in _MLLIB:
                # MLlib computes in Java, so it gets the full compiler, and the deep stack that its lineage needs.
                settings["spark.executor.extraJavaOptions"] = os.environ["SPARK_SUBMIT_OPTS"] = "-Xss16m"
            with corate.spark.session(given.master, settings) as spark:
                java = spark.sparkContext._jsc.sc()
                while given.master.startswith("local-cluster") and java.getExecutorMemoryStatus().size() < 3:
                    time.sleep(0.1)
                print(f"start {time.perf_counter() - start:.1f} s")
                print(given.job, _timed(lambda: JOBS[given.job](spark, source, scratch), given.limit), flush=True)
            if given.stages:
                _report_stages(scratch)
    for name, peak in sorted(peaks.peaks.items()):
        print(f"{name}: {peak >> 20:,} MiB")


if __name__ == "__main__":
    main()
