"""`evaluate`: compare models on the same splits."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from corate.data.ratings import Ratings
from corate.errors import CorateError
from corate.evaluation import charts
from corate.evaluation.given import read_lists
from corate.evaluation.glossary import COLUMNS, GIVEN_LISTS, MODELS, OWN_MODEL
from corate.evaluation.lineup import LineupEntry, line_up, usual_models
from corate.evaluation.metrics import LIST_METRICS
from corate.evaluation.own_models import OwnModel, split_off_own
from corate.evaluation.report import Destination, Report, TextTable, exporting, python_call
from corate.evaluation.results import CONFIDENCE, tabulate
from corate.evaluation.splits import SplitPlan
from corate.evaluation.trials import Trials
from corate.evaluation.verdict import method, verdict
from corate.evaluation.wanted import Relevant, checked_relevant
from corate.evaluation.worth import NO_WORTH, Worth
from corate.forks import require_polars
from corate.progress import log
from corate.reading.reader import read
from corate.recommender.request.checks import checked_n
from corate.recommender.request.merchandising import Weights
from corate.wording import counted


@dataclass
class Evaluation:
    """A finished comparison."""

    ratings: Ratings
    entries: list[LineupEntry]
    table: pl.DataFrame
    method: list[str]

    @staticmethod
    def run(
        ratings: Ratings,
        entries: list[LineupEntry] | None,
        plan: SplitPlan,
        n: int,
        relevant: Relevant,
        lists: Any,
        own: Sequence[OwnModel] = (),
        worth: Worth = NO_WORTH,
    ) -> "Evaluation":
        """With no `entries`, it judges the given `lists` alone, or else the usual models."""
        given, plan = read_lists(lists), plan.settled(ratings)
        if entries is None:
            entries = [] if given else line_up(usual_models(ratings, plan))
        if not entries and not given and not own:
            raise CorateError("Give at least one model, or None for the usual line-up.")
        if given and plan.split == "replay":
            raise CorateError("split=replay asks each model again and again, so it cannot judge finished lists.")
        if own and plan.split == "replay":
            raise CorateError("split=replay hands later events to each model, which only corate's own can take in.")
        if given and plan.test is None:
            if plan.hides_times or plan.folds:
                raise CorateError(
                    "Lists from elsewhere must be made from the training rows alone, which another system cannot "
                    "know with folds or a random split. Give the held-out rows with --test."
                )
            log.warning("The given lists are judged fairly only if they were made without the held-out rows.")
        if plan.split == "time" and ratings.feedback.shape.clock == "order":
            log.warning(
                "The times only order each user's own rows, so the latest are long histories. Try --split last."
            )
        labelled = {label: model for entry in entries for label, model in entry.models.items()}
        for model in own:
            if model.label in [*labelled, *(each.label for each in given)]:
                raise CorateError(f"Two rows would be labelled {model.label!r}. Give your model an attribute `name`.")
        trials = Trials(ratings, labelled.values(), plan, n, relevant, paired=True, given=given, own=own, worth=worth)
        trials.require_metrics()
        table = tabulate(trials, labelled)
        if trials.ratings_seen and table["rmse"].count():
            log.warning(
                "The training data also has %s, which flatters RMSE.", counted(trials.ratings_seen, "test pair")
            )
        if not table["ndcg"].count():
            log.warning("No user has both a training row and a relevant test row, so lists cannot be judged.")
        dated = plan.split in ("time", "replay") and ratings.feedback.shape.clock == "dates"
        said = method(trials, table, dated)
        if trials.products is not None:
            said.append("The variants of a product count as one item.")
        if worth.weigh:
            weights = " × ".join(name if power == 1 else f"{name}^{power:g}" for name, power in worth.weigh)
            said.append(f"The scores of corate's models are multiplied by {weights}.")
        return Evaluation(ratings, entries, table, said)

    @cached_property
    def _rankings(self) -> dict[str, pl.DataFrame]:
        """The rows that have each metric, best first. Swept settings with the same lists share a row for nDCG."""
        short = {label: name for entry in self.entries for label, name in entry.list_labels.items()}
        lists = self.table.with_columns(model=pl.Series([short.get(label, label) for label in self.table["model"]]))
        tables = {"ndcg": lists.filter(lists["model"].is_first_distinct()), "rmse": self.table}
        return {
            metric: table.drop_nulls(metric).sort(f"{metric}_gap", maintain_order=True)
            for metric, table in tables.items()
            if table[metric].count()
        }

    @property
    def verdict(self) -> list[str]:
        return verdict(self._rankings, self.table)

    def _grids(self) -> list[TextTable]:
        grids, note = [], f"In brackets is the {CONFIDENCE:.0%} paired interval."
        if self.table["ndcg_sd"].count() or self.table["rmse_sd"].count():
            note += " ± is the standard deviation over folds."
        if (lists := self._rankings.get("ndcg")) is not None:
            names = ["ndcg", "ndcg_gap", *LIST_METRICS[1:], *(["value"] if "value" in lists else [])]
            grids.append(_grid(lists, f"Lists of {lists['n'][0]}", note, names))
            if lists["ndcg_new"].count() and lists["ndcg_repeat"].count():
                parts = ["ndcg_new", "recall_new", "ndcg_repeat", "recall_repeat"]
                grids.append(_grid(lists, "New items and repeats", "The same lists, judged on each apart.", parts))
            if "auc" in lists.columns:
                grids.append(_grid(lists, "Lists that were shown", "Each is put in order by rank.", ["auc"]))
        if "rmse" in self._rankings:
            grids.append(
                _grid(self._rankings["rmse"], "Predicted ratings", note, ["rmse", "rmse_gap", "mae", "fallback"])
            )
        if self.entries:
            shared = "For one split. Settings that shared work each show all of it."
            grids.append(
                _grid(self.table.drop_nulls("fit_seconds"), "Seconds", shared, ["fit_seconds", "score_seconds"])
            )
        return grids

    def report(self, command: str) -> Report:
        metrics = list(self._rankings)
        drawn = [charts.standings(self._rankings[metric], metric) for metric in metrics]
        drawn += [chart for entry in self.entries for chart in charts.sweep(entry, self.table, metrics)]
        terms = {model.name: MODELS[model.name] for entry in self.entries for model in entry.models.values()}
        ours = [label for entry in self.entries for label in entry.models]
        terms |= dict.fromkeys(self.table.filter(~pl.col("model").is_in(ours))["model"], OWN_MODEL)
        terms |= dict.fromkeys(self.table.filter(pl.col("fit_seconds").is_null())["model"], GIVEN_LISTS)
        title = "Which model is best?"
        return Report(title, self.ratings, self.verdict, self.method, drawn, self._grids(), command, terms)


def _grid(rows: pl.DataFrame, title: str, note: str, names: list[str]) -> TextTable:
    columns = [COLUMNS[name] for name in names]
    cells = [[row["model"], *(_cell(row, name) for name in names)] for row in rows.to_dicts()]
    return TextTable(
        title,
        note,
        ["Model", *(column.heading for column in columns)],
        cells,
        hints=("", *(column.direction for column in columns)),
        legend=tuple((column.heading, column.meaning) for column in columns),
    )


def _cell(row: dict[str, Any], name: str) -> str:
    value, form = row[name], COLUMNS[name].form
    if value is None:
        return ""
    if name.endswith("_gap") and not value:
        return "best"
    if row.get(f"{name}_low") is not None:
        return f"{value:.4f} ({row[f'{name}_low']:.4f} to {row[f'{name}_high']:.4f})"
    spread = row[f"{name}_sd"] if name in ("ndcg", "rmse", "mae") else None
    return form.format(value) + ("" if spread is None else " ± " + form.format(spread))


def evaluate(
    ratings: Any,
    models: Any = None,
    *,
    items: Any = None,
    test: Any = None,
    folds: int | None = None,
    holdout: float | None = None,
    split: str | None = None,
    mode: str | None = None,
    lists: Any = None,
    sample: int | None = None,
    n: int = 10,
    relevant: Relevant = None,
    value: str | None = None,
    weigh: Weights | None = None,
    seed: int = 0,
    report: Destination = None,
    figures: Destination = None,
) -> pl.DataFrame:
    """Compare models on the same held-out events, and return a row for each.

    Args:
        ratings: `Ratings`, or anything that `corate.read` takes.
        models: A spec or model object, or several; a spec may sweep. None is the usual line-up.
            Your own object needs `fit(events)`, and `recommend(user, n)` or `recommend(users, n)`.
        items: The items' titles and attributes. For other reading options, pass the result of `corate.read`.
        test: Ratings to test on, after fitting on all of `ratings`.
        folds: Test on each of this many parts in turn.
        holdout: The share to test on; 0.2 if neither `test` nor `folds` is given.
        split: The latest rows by "time", each user's "last" step, "random" rows, a random share of each "user",
            or whole items ("cold"). "replay" plays the latest rows step by step, and the models learn as it goes.
            None is by time where the data allows.
        mode: The mode of `recommend` to judge. None is "for-you", or "next" with split="last" or "replay".
        lists: Lists made elsewhere, with the columns user, rank and item: one source, several files, or a dict
            from labels to sources. Without `models`, only they are judged.
        sample: Test only this many users, chosen at random. Training is unchanged.
        n: The length of the lists.
        relevant: The lowest test rating that counts as a hit, or "all". None is the training data's liked level.
        value: A column of the items, such as price. The column `value` is then what a list's hits are worth.
        weigh: As in `recommend`, for corate's models. Its column is the default `value`.
        seed: The seed of the split and of the models.
        report: An .html file for a self-contained page.
        figures: A .png or .svg file for the figures.
    """
    require_polars("An evaluation")
    ours, own = split_off_own(models)
    entries, worth = None if models is None else line_up(ours), Worth.of(value, weigh)
    plan = SplitPlan(test, folds, holdout, split, seed, sample, mode)
    n, relevant = checked_n(n), checked_relevant(relevant)
    with exporting(report, figures) as export:
        evaluation = Evaluation.run(read(ratings, items=items), entries, plan, n, relevant, lists, own, worth)
        log.info("\n".join(evaluation.method + evaluation.verdict))
        specs = None if entries is None else [entry.spec for entry in entries]
        call = python_call(
            "evaluate",
            ratings,
            plan,
            models=specs,
            items=items,
            lists=lists,
            n=n,
            relevant=relevant,
            value=value,
            weigh=weigh,
            report=report,
            figures=figures,
        )
        export(lambda: evaluation.report(call))
    return evaluation.table
