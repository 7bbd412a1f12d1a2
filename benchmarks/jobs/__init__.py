"""Every job, most important first. A job yields rows for the tables of the docs, one data set at a time."""

from collections.abc import Callable
from typing import NamedTuple

from benchmarks.jobs import accuracy, next_actions, paths, release, size, speed
from benchmarks.jobs.race import Rows
from benchmarks.runner import Runner
from benchmarks.tasks import GOALS, REPLAYED_GOALS


class Job(NamedTuple):
    rows: Callable[[Runner, str], Rows]
    data: tuple[str, ...]


JOBS = {
    "tasks": Job(next_actions.tasks, tuple(GOALS)),
    "replayed": Job(next_actions.replayed, tuple(REPLAYED_GOALS)),
    "cart": Job(next_actions.cart, ("basket-retail", "basket-grocery")),
    "accuracy": Job(accuracy.accuracy, (*accuracy.RATED, "grocery")),
    "release": Job(release.auto, ("basket-grocery", "live-globo", "orders-1m")),
    "classic": Job(release.classic, ("10m", "shop")),
    "first-run": Job(release.first_run, ("ml-latest-small",)),
    "cosine": Job(speed.cosine, ("1m", "shop", "10m", "25m")),
    "predict": Job(speed.predict, ("ml-100k", "1m")),
    "lists": Job(speed.lists, ("10m", "shop")),
    "whole": Job(speed.whole, ("10m", "ml-latest-small")),
    "als": Job(speed.als, ("10m", "grocery")),
    "ease": Job(speed.ease, ("10m",)),
    "svd": Job(speed.svd, ("10m",)),
    "cost": Job(speed.cost, ("10m",)),
    "call": Job(speed.call, ("10m",)),
    "study": Job(speed.study, ("ml-100k",)),
    "verbs": Job(paths.verbs, ("orders-100k", "orders-3m")),
    "catalogue": Job(size.catalogue, ("titles-1m", "singles-1m")),
    "scale": Job(size.scale, ("1m", "10m", "25m", "shop", "100m")),
    "ordered": Job(size.ordered, ("visits-1m", "visits-10m", "visits-100m")),
    "threads": Job(paths.threads, ("10m", "shop", "grocery-log")),
    "sasrec": Job(next_actions.sasrec, ("next-ml-100k", "next-beauty")),
    "diversity": Job(accuracy.diversity, ("ml-100k", "ml-latest-small")),
    "similarities": Job(paths.similarities, ("1m",)),
    "sweep": Job(paths.sweep, ("ml-100k", "1m")),
    "read": Job(paths.read, ("10m",)),
    "saved": Job(size.saved, ("25m",)),
    "kernels": Job(paths.vectors, ("10m",)),
    "python": Job(paths.python, ("1m",)),
    "commands": Job(paths.commands, ("1m",)),
    "tune": Job(accuracy.tune, ()),
}
