"""What people do next: the tasks beside their peers, SASRec, and cart completion."""

from functools import partial

from benchmarks.jobs.race import Rows
from benchmarks.prepare import data_set
from benchmarks.report import duration, times, verdict
from benchmarks.runner import Figure, Runner, Side
from benchmarks.sides import our_replays, our_tasks, peer_lightfm, peer_rectools, peer_tasks
from benchmarks.tasks import GOALS, REPLAYED_GOALS, Lists, score

_TIMES_QUICKER = 30
_RECENT = Side("recently popular", peer_tasks.recently_popular, warm=None)
# By the kind of task, which begins its name.
PEERS = {
    "future": [_RECENT, Side("RP3beta", peer_tasks.rp3beta, warm=None), Side("ALS", peer_tasks.decayed_als, warm=None)],
    "basket": [_RECENT, Side("own most bought", peer_tasks.own_most_bought, warm=None, half_lives=(30, 90, 270))],
    "next": [],  # SASRec has a job of its own
    "session": [Side("own most bought", peer_tasks.own_most_bought, warm=None, half_lives=(3, 10))],
    "events": [Side("own views", peer_tasks.own_views, warm=None)],
    "cold": [
        Side("TF-IDF neighbours", peer_tasks.tfidf_neighbours, warm=None),
        Side("LightFM", peer_lightfm.with_item_features, warm=None),
    ],
}
_YARDSTICKS = {"future": "trending", "basket": "repeat", "session": "repeat", "events": "repeat"}


def best_score(task: str, tries: list[Lists]) -> float:
    wanted = data_set(task).wanted()
    return max(score(wanted, lists, GOALS[task].metric) for lists in tries)


def _ours(run: Runner, task: str, model: str) -> Figure:
    outcome = run(Side("corate", our_tasks.lists, warm=None, model=model), task)
    return Figure(best_score(task, outcome.answer), outcome.timing.seconds)


def tasks(run: Runner, task: str) -> Rows:
    kind, goal, auto = task.partition("-")[0], GOALS[task], _ours(run, task, "auto")
    figures = {side.label: run.peer_figure(side, task, partial(best_score, task)) for side in PEERS[kind]}
    peers = sorted(((figure.score, label) for label, figure in figures.items() if figure), reverse=True)
    simple = _YARDSTICKS.get(kind)
    yield (
        "tasks",
        {
            "Task": task,
            "`auto`": f"{auto.score:.4f}",
            "Time": duration(auto.seconds),
            "Floor": verdict(f"{goal.floor:g}", auto.score >= goal.floor),
            "Target": verdict(f"{goal.target:.3f}", auto.score >= goal.target),
            "Our yardstick": f"`{simple}` {_ours(run, task, simple).score:.4f}" if simple else "",
            "Peers": ", ".join(f"{label} {figure:.4f}" for figure, label in peers),
        },
    )


def replayed(run: Runner, task: str) -> Rows:
    auto, trending = (
        run(Side("corate", our_replays.replay, warm=None, model=each), task) for each in ("auto", "trending")
    )
    goal = REPLAYED_GOALS[task]
    yield (
        "replayed",
        {
            "Task": task,
            "Figure": goal.metric,
            "`auto`": f"{auto.answer:.4f}",
            "Time": duration(auto.timing.seconds),
            "Floor": verdict(f"{goal.floor:.3f}", auto.answer >= goal.floor),
            "Target": verdict(f"{goal.target:.3f}", auto.answer >= goal.target),
            "`trending`": f"{trending.answer:.4f}",
        },
    )


def sasrec(run: Runner, task: str) -> Rows:
    side = Side("SASRec", peer_rectools.sasrec, warm=None, seconds=run.sasrec_seconds)
    auto, theirs = _ours(run, task, "auto"), run.peer_figure(side, task, partial(best_score, task))
    if theirs:
        ratio = theirs.seconds / auto.seconds
        is_ahead = auto.score > theirs.score and ratio >= _TIMES_QUICKER
        yield (
            "sasrec",
            {
                "Task": task,
                "`auto`": f"{auto.score:.4f} in {duration(auto.seconds)}",
                "SASRec": f"{theirs.score:.4f} in {duration(theirs.seconds)}",
                "Ratio of times": times(ratio),
                "Target": verdict(f"more accurate, and {_TIMES_QUICKER}× as fast", is_ahead),
            },
        )


def cart(run: Runner, task: str) -> Rows:
    found = run(Side("corate", our_tasks.carts, warm=None), task).answer
    yield "cart", {"Task": task} | {label: f"{figure:.4f}" for label, figure in found.items()}
