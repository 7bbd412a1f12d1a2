"""A line on each metric and model, for a reader who is new to them."""

from typing import NamedTuple

HIGHER, LOWER = "higher is better", "lower is better"
_BEHIND = "The distance from the best model. If its interval reaches 0, it may be chance."


class Metric(NamedTuple):
    heading: str
    direction: str
    meaning: str
    form: str = "{:.4f}"


COLUMNS = {
    "ndcg": Metric("nDCG", HIGHER, "How near the top the wanted items are: 1 is a perfect list, and 0 has no hit."),
    "ndcg_gap": Metric("Behind", LOWER, _BEHIND),
    "precision": Metric("Precision", HIGHER, "The share of a list that the user wanted."),
    "recall": Metric("Recall", HIGHER, "The share of the user's wanted items that the list holds."),
    "map": Metric("MAP", HIGHER, "Mean average precision: like precision, but early hits count for more."),
    "mrr": Metric("MRR", HIGHER, "Mean reciprocal rank: 1 if the first hit is first, ½ if it is second, and so on."),
    "hit_rate": Metric("Hit rate", HIGHER, "The share of users whose list has at least one hit."),
    "coverage": Metric("Coverage", "", "The share of the items that are in anyone's list.", "{:.1%}"),
    "novelty": Metric("Novelty", "", "How little known the listed items are. One more means half the users.", "{:.2f}"),
    "ndcg_new": Metric("nDCG, new", HIGHER, "nDCG where only items that are new to the user count."),
    "recall_new": Metric("Recall, new", HIGHER, "The share of the user's first purchases that the list holds."),
    "ndcg_repeat": Metric("nDCG, repeats", HIGHER, "nDCG where only items that the user had before count."),
    "recall_repeat": Metric("Recall, repeats", HIGHER, "The share of the user's repeat purchases that the list holds."),
    "value": Metric("Value", HIGHER, "What the hits in a list are worth together, on average.", "{:,.2f}"),
    "auc": Metric("AUC", HIGHER, "How often a clicked item is ranked above another that was shown with it."),
    "rmse": Metric("RMSE", LOWER, "The typical error of a predicted rating, where large errors count for more."),
    "rmse_gap": Metric("Behind", LOWER, _BEHIND),
    "mae": Metric("MAE", LOWER, "The average error of a predicted rating, in the ratings' own unit."),
    "fallback": Metric("Fallback", LOWER, "The share of predictions that had only averages to go on.", "{:.1%}"),
    "fit_seconds": Metric("Fit", LOWER, "Seconds to learn from the training rows.", "{:.2f}"),
    "score_seconds": Metric("Scoring", LOWER, "Seconds to make the lists and predictions.", "{:.2f}"),
}

MODELS = {
    "auto": "The default. It ranks by many signals, and tunes itself to the data.",
    "knn": "Nearest neighbours: items like those the user liked, or what similar users liked.",
    "textbook": "The classic neighbour method, which ranks by predicted rating.",
    "ease": "Learns how much having each item says about wanting each other item.",
    "als": "Describes users and items by a few hidden tastes, learned from who chose what.",
    "factor": "Describes users and items by a few hidden tastes, learned from the ratings' values.",
    "svd": "Compares users or items by the few strongest patterns in the ratings.",
    "baseline": "A yardstick that knows only average ratings.",
    "popular": "A yardstick that gives everyone the most liked items of all time.",
    "trending": "A yardstick that gives everyone what has been popular lately.",
    "repeat": "A yardstick that gives each user their own most bought items, recent ones first.",
}
OWN_MODEL = "A model from outside corate, fitted on the same training events."
GIVEN_LISTS = "Lists that were made elsewhere, judged as they are."

MODES = {
    "for-you": "items that are new to the user",
    "next": "the user's next basket or event, repeats included",
    "again": "the repeats in the user's next basket or event",
    "trending": "all that the user went on to choose, repeats included",
}
