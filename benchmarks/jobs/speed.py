"""Speed against the fastest peer."""

from collections.abc import Callable
from typing import Any

from benchmarks.jobs.race import Rows, equal, error_within, race, same_ndcg, speed_row, valid_lists
from benchmarks.report import duration, times, verdict
from benchmarks.runner import Runner, Side
from benchmarks.sides import ours, peer_lenskit, peers

_EASE = Side("irspack", peers.irspack_ease, values="ones", penalty=500.0)


def _similaripy(side: Callable[..., Any], data: str, **settings: Any) -> list[Side]:
    """It cuts a wide catalogue into blocks unless told not to, so there try both."""
    unblocked = [Side("similaripy unblocked", side, block_size=None, **settings)] if data == "shop" else []
    return [Side("similaripy", side, **settings), *unblocked]


def cosine(run: Runner, data: str) -> Rows:
    target = 2 if data == "1m" else 3
    for layout in ("csr", "csc"):
        job, mine = f"Item cosine, top 100, from {layout.upper()}", Side("corate", ours.cosine, layout=layout)
        rivals = _similaripy(peers.similaripy_cosine, data, layout=layout)
        yield "speed", race(run, data, job, mine, rivals, target, equal("similarities"))


def predict(run: Runner, data: str) -> Rows:
    """Surprise has the same formula as our first model. LensKit's damps small overlaps, as dice does."""
    job = "Item Pearson kNN, k=40: fit, predict 20%"
    plain = Side("corate", ours.predict, model="knn:similarity=pearson,weighting=none,predictor=centered,k=40")
    options = {"name": "pearson", "user_based": False}
    surprise = Side("Surprise", peers.surprise_predict, algorithm="KNNWithMeans", k=40, sim_options=options)
    yield "speed", race(run, data, job, plain, [surprise], 100 if data == "1m" else 10, error_within("RMSE", 0.002))
    damped = Side("corate", ours.predict, model="knn:similarity=pearson,weighting=dice,predictor=centered,k=40")
    lenskit = Side("LensKit", peer_lenskit.predict, algorithm="knn", max_nbrs=40)
    yield "speed", race(run, data, job, damped, [lenskit], 10, error_within("RMSE", 0.005))


def lists(run: Runner, data: str) -> Rows:
    rivals = [*_similaripy(peers.similaripy_lists, data), Side("implicit", peers.implicit_lists)]
    mine, target = Side("corate", ours.lists), 3 if data == "shop" else 2
    yield "speed", race(run, data, "kNN top 10 for all users", mine, rivals, target, equal("scores"))


def whole(run: Runner, data: str) -> Rows:
    if data == "ml-latest-small":
        mine, script = Side("corate", ours.command_for_one), Side("Surprise script", peers.script_for_one)
        yield "speed", race(run, data, "Whole process: CSV to one list", mine, [script], 2, valid_lists)
    else:
        mine, script = Side("corate", ours.command_for_everyone), Side("pandas + similaripy", peers.script_for_everyone)
        yield "speed", race(run, data, "Whole process: CSV to all lists", mine, [script], 3, equal("scores", 0.99))


def als(run: Runner, data: str) -> Rows:
    """The sweeps are the fewest of 2, 3, 4 and 6 with which each side reaches an nDCG@10 of 0.223 on grocery."""
    penalty = 40 if data == "grocery" else 300
    rivals = [
        Side("irspack", peers.irspack_als, alpha=2, regularization=penalty, iterations=4),
        Side("implicit", peers.implicit_als, values="ones", factors=64, alpha=2, regularization=penalty, iterations=6),
    ]
    mine = Side("corate", ours.fit_events, model=f"als:confidence=1,penalty={penalty},sweeps=4")
    yield "speed", race(run, data, "`als`, 64 factors, to equal nDCG", mine, rivals, 2, same_ndcg)


def ease(run: Runner, data: str) -> Rows:
    mine = Side("corate", ours.fit_events, model="ease:inputs=1,penalty=500")
    yield "speed", race(run, data, "`ease`, one input", mine, [_EASE], 2, same_ndcg)


def svd(run: Runner, data: str) -> Rows:
    rivals = [Side(f"SciPy {solver.upper()}", peers.scipy_svds, solver=solver) for solver in ("propack", "arpack")]
    yield "speed", race(run, data, "`svd`, rank 50", Side("corate", ours.svd), rivals, 2, equal("singular values"))


def cost(run: Runner, data: str) -> Rows:
    mine = run(Side("corate", ours.fit_ratings, model="auto"), data).timing
    usual_als = Side("irspack", peers.irspack_als, alpha=2, regularization=300, iterations=15)
    first, second = run(usual_als, data).timing, run(_EASE, data).timing
    both = second._replace(seconds=first.seconds + second.seconds)
    yield "cost", speed_row("Fit `auto`", data, mine, "irspack ALS (15 sweeps) + EASE", both, 1)


def call(run: Runner, data: str) -> Rows:
    nearest = {
        "auto": "ALS",
        "knn": "kNN",
        "ease": "kNN",
        "als": "ALS",
        "factor": "ALS",
        "popular": "ALS",
        "baseline": "ALS",
        "textbook": "kNN",
        "svd:rank=50": "ALS",
    }
    for model, kind in nearest.items():
        theirs = run(Side("implicit", peers.implicit_call, model=kind), data).timing
        mine = run(Side("corate", ours.call, model=model), data).timings
        ratio = mine["predicted=False"].seconds / theirs.seconds
        yield (
            "call",
            {
                "Model": f"`{model}`",
                "Our time": duration(mine["predicted=False"].seconds),
                "With `predicted`": duration(mine["default"].seconds),
                "implicit": f"{kind}: {duration(theirs.seconds)}",
                "Ours over implicit's": times(ratio),
                "Under": verdict("3×", ratio < 3) if model == "auto" else "",
            },
        )


def study(run: Runner, data: str) -> Rows:
    mine, surprise = Side("corate", ours.study), Side("Surprise, two settings", peers.surprise_two_settings)
    # The two draw different splits.
    yield "speed", race(run, data, "The whole overlap study", mine, [surprise], 1, error_within("MAE", 0.015))
