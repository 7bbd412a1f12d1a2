"""Made-up traffic, so that a demo's results can be seen with no site. No model learns from it."""

from dataclasses import replace

import numpy as np

from corate.service.results import experiments
from corate.service.results.experiments import Experiment
from corate.service.results.lists import now
from corate.service.results.reports import judged
from corate.service.results.statistics import Moments
from corate.service.results.sums import MADE_UP, MEASURES
from corate.service.results.tables import DAY, writing
from corate.service.state.database import Row
from corate.service.state.store import Store

_DAYS = 28
# Lists a day, clicks for each list, and purchases for each click.
_PLACEMENTS = {"home": (2400, 0.07, 0.10), "product": (3900, 0.11, 0.08), "cart": (700, 0.05, 0.32)}
_RETURNED = 0.06
_PRICE = 14


def fill(store: Store) -> None:
    """Replace any earlier made-up traffic with four weeks of sums, and two ended experiments."""
    random, moment = np.random.default_rng(0), now()
    holdout = Experiment(
        f"{MADE_UP}holdout",
        f"{MADE_UP}home",
        "revenue",
        {"no list": {"holdout": True}, "list": {}},
        started=moment - _DAYS * DAY,
        ended=moment - 14 * DAY,
    )
    variety = Experiment(
        f"{MADE_UP}variety",
        f"{MADE_UP}product",
        "clicks",
        {"usual": {}, "varied": {"diversity": 0.3}, "capped": {"cap": ["category=2"]}},
        started=moment - 10 * DAY,
        ended=moment - DAY,
    )
    ended = [_with_result(holdout, 12_000, [1, 1.14], random), _with_result(variety, 3000, [1, 1.03, 0.99], random)]
    with writing(store) as (session, _):
        for table in ("corate_sums", "corate_experiments"):
            session.run(f"DELETE FROM {table} WHERE substr(placement, 1, {len(MADE_UP)}) = ?", MADE_UP)
        session.insert("corate_sums", ("day", "placement", *MEASURES), _daily_sums(moment // DAY, random))
        session.insert("corate_experiments", experiments.COLUMNS, [each.row() for each in ended])


def _daily_sums(today: int, random: np.random.Generator) -> list[Row]:
    rows = []
    for day in range(today - _DAYS + 1, today + 1):
        is_weekend = day % 7 in (2, 3)  # day 0 was a Thursday
        for name, (usual, click_rate, purchase_rate) in _PLACEMENTS.items():
            lists = int(random.poisson(usual * (1.3 if is_weekend else 1)))
            clicks = int(random.binomial(lists, click_rate))
            purchases = int(random.binomial(clicks, purchase_rate))
            returns = int(random.binomial(purchases, _RETURNED))
            revenue = round(float(random.exponential(_PRICE, purchases - returns).sum()), 2)
            rows.append((day, MADE_UP + name, lists, clicks, purchases, returns, revenue))
    return rows


def _with_result(experiment: Experiment, users: int, effects: list[float], random: np.random.Generator) -> Experiment:
    """Simulate so many users in each arm, and judge them as real ones are."""
    keenness = random.gamma(1, 1, (len(effects), users))
    values = random.poisson(keenness * np.array(effects)[:, None]).astype(float)
    if experiment.metric == "revenue":
        values = random.gamma(values, _PRICE)
    variables = np.stack([values, random.poisson(3 * keenness)], axis=-1)
    products = variables.transpose(0, 2, 1) @ variables
    moments = Moments(np.full(len(effects), float(users)), (values > 0).sum(1), variables.sum(1), products)
    return replace(experiment, result=judged(experiment, moments).model_dump_json())
