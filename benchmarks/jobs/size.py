"""Large inputs."""

import numpy as np

from benchmarks.jobs.race import Rows, checked, overhead_row
from benchmarks.measure import Timing
from benchmarks.prepare import data_set
from benchmarks.report import duration, size, timed, verdict
from benchmarks.runner import Runner, Side
from benchmarks.sides import commands, ours
from benchmarks.synthetic_visits import VISITS

_GIB = 2**30


def _fit_and_list(model: str) -> Side:
    return Side("corate", commands.fit_and_list, warm=None, model=model)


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


def ordered(run: Runner, data: str) -> Rows:
    outcome = run(Side("corate", commands.fit_and_judge, warm="visits-tiny"), data)
    fit, (file_size, ndcg) = outcome.timing, outcome.answer
    row = {"Data": data, "Fit": timed(fit), "A million events": duration(fit.seconds / VISITS[data] * 1e6)}
    row |= {"Peak": size(fit.peak), "Model file": size(file_size), "nDCG@10": f"{ndcg:.4f}"}
    yield "ordered", row | {"Limit": verdict("6 minutes, 8 GiB", fit.seconds <= 360 and fit.peak <= 8 * _GIB)}


def saved(run: Runner, data: str) -> Rows:
    def asked(name: str) -> Timing:
        run(_fit_and_list("auto"), name)
        return run(Side("corate", ours.saved_for_one, warm=None, model="auto"), name).timing

    small, large = asked("ml-latest-small"), asked(data)
    yield (
        "overheads",
        overhead_row("Whole process: saved `auto` to one list", data, large, "ml-latest-small", small, 1.5),
    )


def catalogue(run: Runner, data: str) -> Rows:
    titles = not data.startswith("singles")
    outcome = run(Side("corate", commands.fit, warm="orders-tiny", titles=titles), data)
    timing = outcome.timing
    within = timing.seconds <= 120 and timing.peak <= 4 * _GIB
    row = {"Data": data, "Fit": timed(timing), "Peak": size(timing.peak), "Model file": size(outcome.answer)}
    yield "catalogue", row | {"Limit": verdict("2 minutes, 4 GiB", within)}
