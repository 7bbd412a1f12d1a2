"""`study`: what weighting a similarity by the overlap of two users gains."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from corate.data.ratings import Ratings
from corate.data.splits import TooLittleData
from corate.errors import CorateError
from corate.evaluation.charts import Chart, Curve, curves
from corate.evaluation.glossary import COLUMNS
from corate.evaluation.report import Destination, Report, TextTable, exporting, python_call
from corate.evaluation.splits import SplitPlan
from corate.evaluation.trials import Trials
from corate.forks import require_polars
from corate.models.neighbours.knn import KNN
from corate.progress import log
from corate.reading.reader import read
from corate.wording import counted

SIMILARITIES = ("euclidean", "pearson", "adjusted-cosine", "tanimoto")
WEIGHTINGS = ("none", "dice", "product")
NEIGHBORHOODS = ("fixed", "rated")
KS = (5, *range(10, 101, 10))
_GRID: dict[str, tuple[Any, ...]] = {
    "similarity": SIMILARITIES,
    "weighting": WEIGHTINGS,
    "neighborhood": NEIGHBORHOODS,
    "k": KS,
}
_MEANINGS = {"fixed": "a user's k nearest overall", "rated": "the k nearest who rated the item"}
CLAIMED_GAIN = 0.06
_BACKGROUND = (
    "For users with a and b ratings who share n items, dice multiplies their similarity by 2n / (a + b), and product "
    "by (n / a)·(n / b). The gain is the share of the MAE that this removes; 6 to 10% is claimed for MovieLens-100K."
)
_TERMS = {
    "MAE": COLUMNS["mae"].meaning,
    "kNN": "Predicts a rating from those of the k users whose ratings are most similar.",
    "similarity": "The formula that says how alike two users' ratings are. Each has its own chart and table.",
    **{f"neighborhood={name}": f"The neighbours are {meaning}." for name, meaning in _MEANINGS.items()},
}
_MANY_USERS = 20_000


@dataclass
class Study:
    """A finished study."""

    ratings: Ratings
    table: pl.DataFrame
    method: list[str]

    @staticmethod
    def run(ratings: Ratings, plan: SplitPlan) -> "Study":
        if (kind := ratings.feedback.scale.kind) != "ratings":
            raise CorateError(f"The study measures errors in ratings, and this data holds {kind}. Use evaluate.")
        if len(ratings.users) > _MANY_USERS and plan.sample is None:
            log.warning(
                "Comparing every pair of %s users is slow. --sample 2000 tests fewer.", f"{len(ratings.users):,}"
            )
        settings = [dict(zip(_GRID, values, strict=True)) for values in product(*_GRID.values())]
        plan = replace(plan, split="random").settled(ratings)
        trials = Trials(ratings, [KNN(axis="user", predictor="centered", **each) for each in settings], plan)
        if not np.any(trials.judged.get("mae", False)):
            raise TooLittleData("No test row has a rating, so there is no error to measure.")
        errors = {name: [record.mean(name) for record in trials.records.values()] for name in ("mae", "rmse")}
        method = f"User-based kNN with the centered predictor, tested on {plan}: {counted(trials.test_rows, 'row')}."
        return Study(ratings, pl.DataFrame(settings).hstack(pl.DataFrame(errors)), [method])

    @property
    def gains(self) -> pl.DataFrame:
        """The table with `gain`: the share of the unweighted MAE that the weighting removes."""
        before = pl.col("mae").first().over("similarity", "neighborhood", "k")
        return self.table.with_columns(gain=(1 - pl.col("mae") / before).fill_nan(0))

    @property
    def verdict(self) -> list[str]:
        lines = []
        for name, meaning in _MEANINGS.items():
            gains = self.gains.filter(pl.col("weighting") != "none", neighborhood=name)["gain"].to_numpy()
            lines.append(
                f"With neighborhood={name} ({meaning}), weighting gains {gains.min():.1%} to {gains.max():.1%}; "
                f"{(gains >= CLAIMED_GAIN).sum()} of {len(gains)} settings reach the {CLAIMED_GAIN:.0%} that is "
                "claimed for MovieLens-100K."
            )
        best = self.table.sort("mae", maintain_order=True).row(0, named=True)
        plain = self.table.filter(weighting="none")["mae"].to_numpy().min()
        spec = "knn:axis=user,predictor=centered," + ",".join(f"{key}={best[key]}" for key in _GRID)
        return [*lines, f"The lowest MAE is {best['mae']:.4f} ({plain:.4f} without weighting), from {spec}."]

    def grid(self, similarity: str) -> TextTable:
        """MAE before and after each weighting, and the gain, for each k; the neighbourhoods stand side by side."""
        headings, columns = ["k"], [list(map(str, KS))]
        own = self.gains.filter(similarity=similarity)
        for neighborhood, weighting in product(NEIGHBORHOODS, WEIGHTINGS):
            rows = own.filter(neighborhood=neighborhood, weighting=weighting)
            headings.append(weighting)
            columns.append([f"{mae:.4f}" for mae in rows["mae"]])
            if weighting != "none":
                headings.append("gain")
                columns.append([f"{gain:.1%}" for gain in rows["gain"]])
        groups = tuple(f"neighborhood={name}" for name in NEIGHBORHOODS)
        return TextTable(
            f"MAE with {similarity}",
            "A lower MAE and a higher gain are better.",
            headings,
            list(map(list, zip(*columns, strict=True))),
            groups,
        )

    def _chart(self, similarity: str) -> Chart:
        lines = []
        for (dashed, neighborhood), (colour, weighting) in product(enumerate(NEIGHBORHOODS), enumerate(WEIGHTINGS)):
            rows = self.table.filter(similarity=similarity, neighborhood=neighborhood, weighting=weighting)
            lines.append(Curve(f"{weighting}, {neighborhood}", KS, rows["mae"].to_list(), colour, bool(dashed)))
        errors = self.table["mae"].to_numpy()
        return curves(similarity, "k", "MAE (lower is better)", lines, span=(errors.min(), errors.max()))

    def report(self, command: str) -> Report:
        drawn, grids = list(map(self._chart, SIMILARITIES)), list(map(self.grid, SIMILARITIES))
        method = [*self.method, _BACKGROUND]
        return Report(
            "What does overlap weighting gain?", self.ratings, self.verdict, method, drawn, grids, command, _TERMS
        )


def study(
    ratings: Any,
    *,
    test: Any = None,
    folds: int | None = None,
    holdout: float | None = None,
    sample: int | None = None,
    seed: int = 0,
    report: Destination = None,
    figures: Destination = None,
) -> pl.DataFrame:
    """Measure user-based kNN with and without overlap weighting, by default on a random 80/20 split.

    It returns a row for each similarity, weighting, neighborhood and k. The keywords are those of `evaluate`.
    """
    require_polars("A study")
    plan = SplitPlan(test, folds, holdout, seed=seed, sample=sample)
    with exporting(report, figures) as export:
        done = Study.run(read(ratings), plan)
        log.info("\n".join(done.method + done.verdict))
        export(lambda: done.report(python_call("study", ratings, plan, report=report, figures=figures)))
    return done.table
