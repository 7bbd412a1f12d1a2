"""Pick one setting of a sweep on a validation split."""

from collections.abc import Sequence

from corate.data.ratings import Ratings
from corate.data.splits import TooLittleData
from corate.evaluation.lineup import same_lists, settings_text, swept_keys
from corate.evaluation.results import shortfall
from corate.evaluation.splits import SplitPlan
from corate.evaluation.trials import Trials
from corate.evaluation.verdict import metric_name
from corate.forks import require_polars
from corate.models.base import Model
from corate.progress import log

_N = 10
# Their settings shape the predicted rating, so its error is the thing to judge.
_ESTIMATORS = ("factor", "svd", "textbook")


def _judged_by_lists(ratings: Ratings, models: Sequence[Model]) -> bool:
    if ratings.feedback.scale.kind != "ratings" or not models[0].predicts:
        return True
    estimators = all(model.name in _ESTIMATORS or getattr(model, "rank_by", "") == "rating" for model in models)
    return not estimators and len(set(map(same_lists, models))) > 1


def _validation_plan(ratings: Ratings, model: Model, seed: int) -> SplitPlan:
    shape = ratings.feedback.shape
    if model.name == "repeat" and (shape.clock != "none" or shape.baskets):
        return SplitPlan(mode="next", seed=seed).settled(ratings)
    if model.uses_times and (by_default := SplitPlan(seed=seed).settled(ratings)).split == "time":
        return by_default
    return SplitPlan(split="user", seed=seed)


def choose(ratings: Ratings, models: Sequence[Model], *, seed: int = 0) -> Model:
    """Return the best of one sweep's models on held-out events, and say why.

    Those are the latest fifth for a model that learns from times, where the data allows; else a fifth of each user's.
    It is the best by nDCG where the settings change the lists, and then by RMSE. Ties go to the first given.
    """
    require_polars("A sweep")
    plan, keys = _validation_plan(ratings, models[0], seed), swept_keys(models)
    try:
        records = Trials(ratings, models, plan, _N if _judged_by_lists(ratings, models) else None).records
    except TooLittleData:
        records = {}
    figures = {
        metric: {model: mean for model, record in records.items() if (mean := record.mean(metric)) is not None}
        for metric in ("ndcg", "rmse")
    }
    figures = {metric: found for metric, found in figures.items() if len(set(found.values())) > 1}
    if not figures:
        log.warning(
            "Held-out rows cannot tell these settings apart, so the first is used: %s.", settings_text(models[0], keys)
        )
        return models[0]
    best = min(models, key=lambda model: [shortfall(metric) * found[model] for metric, found in figures.items()])
    reasons = ", then ".join(
        f"{metric_name(metric, _N)} {found[best]:.4f} (all: {min(found.values()):.4f} to {max(found.values()):.4f})"
        for metric, found in figures.items()
    )
    log.info(
        "Chose %s from %d settings, tested on %s: %s. Refitting on everything.",
        settings_text(best, keys),
        len(models),
        plan,
        reasons,
    )
    return best
