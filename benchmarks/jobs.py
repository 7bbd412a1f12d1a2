"""Every job, most important first. A job yields rows for the tables of the docs, one data set at a time."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from benchmarks import accuracy, kernels, ours, peer_lenskit, peers
from benchmarks.accuracy import RATED, Rows
from benchmarks.measure import Timing
from benchmarks.prepare import data_set
from benchmarks.race import checked, equal, error_within, race, same_ndcg, speed_row, valid_lists
from benchmarks.report import Row, duration, size, timed, times, verdict
from benchmarks.runner import Runner, Side

_GIB = 2**30
_EASE = Side("irspack", peers.irspack_ease, values="ones", penalty=500.0)


def _similaripy(side: Callable[..., Any], data: str) -> list[Side]:
    """It cuts a wide catalogue into blocks unless told not to, so there try both."""
    return [Side("similaripy", side), *[Side("similaripy unblocked", side, block_size=None)] * (data == "shop")]


def cosine(run: Runner, data: str) -> Rows:
    mine, rivals = Side("corate", ours.cosine), _similaripy(peers.similaripy_cosine, data)
    target = 3 if data in ("10m", "25m") else 2
    yield "speed", race(run, data, "Item cosine, top 100", mine, rivals, target, equal("similarities"))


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
    yield "speed", race(run, data, "kNN top 10 for all users", Side("corate", ours.lists), rivals, 2, equal("scores"))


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
        row = speed_row(f"`{model}`", data, mine["predicted=False"], f"implicit {kind}", theirs, 1)
        ratio = theirs.seconds / mine["default"].seconds
        yield "call", row | {"With `predicted`": timed(mine["default"]), "Ratio with it": times(ratio)}


def similarities(run: Runner, data: str) -> Rows:
    for axis in ("item", "user"):
        found = run(Side("corate", ours.similarities, axis=axis), data).timings
        slowest = max(found, key=found.__getitem__)
        row = {"Data": data, "Axis": axis, "Slowest": f"{slowest}: {timed(found[slowest])}"}
        for name in ("cosine", "full-cosine"):
            ratio = found[slowest].seconds / (base := found[f"{name}, none"]).seconds
            row[f"`{name}`"] = timed(base)
            row[f"Slowest over `{name}`"] = f"{times(ratio)}, {verdict('2.5×', ratio <= 2.5)}"
        yield "similarities", row


def _fit_and_list(model: str) -> Side:
    return Side("corate", ours.fit_and_list, warm=False, model=model)


def scale(run: Runner, data: str) -> Rows:
    lengths = np.load(data_set(data).folder / "lengths.npy")
    for model in ("knn", "auto"):
        run(_fit_and_list(model), "tiny")  # one warm-up serves every size
        outcome = run(_fit_and_list(model), data)
        fit, listing = outcome.timings["fit"], outcome.timings["list"]
        limit, peak = 8 if data == "100m" else 4, max(fit.peak, listing.peak)
        yield (
            "scale",
            {
                "Data": data,
                "Model": f"`{model}`",
                "Co-rated pairs": f"{(lengths.astype(float) ** 2).sum() / 2e9:.1f} G",
                "Fit": timed(fit),
                "Top 10 for all": timed(listing),
                "Both, a million ratings": duration((fit.seconds + listing.seconds) / lengths.sum() * 1e6),
                "Peak": size(peak),
                "Limit": verdict(f"{limit} GiB", peak <= limit * _GIB),
                "Check": checked(outcome.answer == np.count_nonzero(lengths), f"{outcome.answer:,} full lists"),
            },
        )


def saved(run: Runner, data: str) -> Rows:
    def asked(name: str) -> Timing:
        run(_fit_and_list("auto"), name)
        return run(Side("corate", ours.saved_for_one, warm=False, model="auto"), name).timing

    small, large = asked("ml-latest-small"), asked(data)
    yield "overheads", _overhead("Whole process: saved `auto` to one list", data, large, "ml-latest-small", small, 1.5)


def _overhead(job: str, data: str, timing: Timing, base: str, usual: Timing, most: float | None) -> Row:
    ratio = timing.seconds / usual.seconds
    row = {"Job": job, "Data": data, "Time": timed(timing), "Against": base, "Its time": timed(usual)}
    return row | {"Ratio": times(ratio), "At most": verdict(f"{most}×", ratio <= most) if most else ""}


def study(run: Runner, data: str) -> Rows:
    mine, surprise = Side("corate", ours.study), Side("Surprise, two settings", peers.surprise_two_settings)
    # The two draw different splits.
    yield "speed", race(run, data, "The whole overlap study", mine, [surprise], 1, error_within("MAE", 0.015))


def sweep(run: Runner, data: str) -> Rows:
    one, ten = (run(Side("corate", ours.sweep, k=k), data) for k in ("50", "/".join(map(str, range(10, 101, 10)))))
    row = _overhead("Evaluate `knn` at ten values of k", data, ten.timing, "k=50 alone", one.timing, 1.5)
    yield "overheads", row | {"Check": checked(*equal("RMSEs at k=50")([ten.answer], [one.answer]))}


def read(run: Runner, data: str) -> Rows:
    bare = run(Side("Polars", ours.bare_read), data)
    for job, side, most in (
        ("Parse a clean CSV and number its ids", ours.parse, 1.5),
        ("All of `corate.read`", ours.read, None),
    ):
        mine = run(Side("corate", side), data)
        row = _overhead(job, data, mine.timing, "Polars `read_csv`", bare.timing, most)
        yield "overheads", row | {"Check": checked(*equal("count and sum")(mine.answer, bare.answer))}


def threads(run: Runner, data: str) -> Rows:
    side = Side("corate", ours.stages, models=["knn", "auto", "als", "svd:rank=50"])
    one, two = run(side, data, threads=1).timings, run(side, data, threads=2).timings
    for label in one:
        gain = one[label].seconds / two[label].seconds
        yield (
            "threads",
            {
                "Stage": label,
                "Data": data,
                "One thread": timed(one[label]),
                "Two": timed(two[label]),
                "Gain": times(gain),
                "Target": verdict("1.8×", gain >= 1.8),
                "Serial share": f"{np.clip(2 / gain - 1, 0, 1):.0%}",
            },
        )


def _paths(table: str, side: Side) -> Callable[[Runner, str], Rows]:
    def rows(run: Runner, data: str) -> Rows:
        firsts: dict[str, float] = {}
        for label, timing in run(side, data).timings.items():
            group, path = label.split(": ", 1)
            first, ratio = group not in firsts, timing.seconds / firsts.setdefault(group, timing.seconds)
            row = {"Job": group * first, "Data": data * first, "Path": path, "Time": timed(timing)}
            yield table, row | {"Over the job's first": "" if first else times(ratio)}

    return rows


def vectors(run: Runner, data: str) -> Rows:
    peak, found = run(Side("corate", kernels.survey, warm=False), data, threads=1).answer
    for label, figures in found.items():
        watched, rate = kernels.WATCHED[label], figures["rate"]
        unit, scale = ("G updates/s", 1e-9) if watched.scatters else ("GB/s", 4e-9)
        yield (
            "kernels",
            {
                "Kernel": label,
                "Packed arithmetic: 512, 256, 128 bits": ", ".join(map(str, figures["packed"].values())),
                "Table": f"{figures['table'] / 2**10:,.0f} KiB",
                "Rate": f"{rate * scale:.3g} {unit}",
                "Memory limit": f"{figures['limit'] * scale:.3g} {unit}",
                "Share of it": f"{rate / figures['limit']:.0%}",
                "Share of the arithmetic limit": f"{rate * watched.operations / peak:.0%} of {peak / 1e9:.0f} GFLOP/s",
            },
        )


class Job(NamedTuple):
    rows: Callable[[Runner, str], Rows]
    data: tuple[str, ...]


JOBS = {
    "cosine": Job(cosine, ("1m", "shop", "10m", "25m")),
    "predict": Job(predict, ("ml-100k", "1m")),
    "lists": Job(lists, ("10m", "shop")),
    "whole": Job(whole, ("10m", "ml-latest-small")),
    "accuracy": Job(accuracy.accuracy, (*RATED, "grocery")),
    "als": Job(als, ("10m", "grocery")),
    "ease": Job(ease, ("10m",)),
    "svd": Job(svd, ("10m",)),
    "cost": Job(cost, ("10m",)),
    "call": Job(call, ("10m",)),
    "similarities": Job(similarities, ("1m",)),
    "study": Job(study, ("ml-100k",)),
    "sweep": Job(sweep, ("ml-100k", "1m")),
    "read": Job(read, ("10m",)),
    "diversity": Job(accuracy.diversity, ("ml-100k", "ml-latest-small")),
    "scale": Job(scale, ("1m", "10m", "25m", "shop", "100m")),
    "saved": Job(saved, ("25m",)),
    "threads": Job(threads, ("10m",)),
    "kernels": Job(vectors, ("10m",)),
    "python": Job(_paths("python", Side("corate", ours.python_paths)), ("1m",)),
    "commands": Job(_paths("commands", Side("corate", ours.command_paths)), ("1m",)),
    "first-run": Job(_paths("commands", Side("corate", ours.first_run, warm=False)), ("ml-latest-small",)),
    "tune": Job(accuracy.tune, ()),
}
