"""What an event is to results: a click, a purchase or a return."""

from typing import Literal

import numpy as np

from corate.data.kinds import EventKind, family_of, kind_key
from corate.recommender import History
from corate.service.results.experiments import Metric

# Any other `interest`, such as a cart, is a list's click too, but an experiment does not count it as one.
Act = Literal["click", "interest", "purchase", "return"]
_CLICKS = ("click", "clicked", "view", "viewed", "pageview", "tap")  # on a news site, one of these is the goal


def act_of(kind: EventKind) -> Act | None:
    if kind.role == "goal":
        return "click" if kind_key(kind.name) in _CLICKS else "purchase"
    if kind.role == "interest":
        return "click" if family_of(kind) == "view" else "interest"
    return "return" if kind.role == "against" and family_of(kind) == "return" else None


def past_events(history: History, metric: Metric) -> int:
    """Count a user's clicks, or for the other metrics their purchases. Data with no clicks offers its purchases."""
    events = history.events
    if events is None:
        return len(history.items)
    if events.kinds is None:
        return events.size
    acts = [act_of(kind) for kind in events.vocabulary]
    wanted = "click" if metric == "clicks" and "click" in acts else "purchase"
    return int(np.array([act == wanted for act in acts])[events.kinds].sum())
