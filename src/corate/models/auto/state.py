"""What `auto` has learned."""

from dataclasses import dataclass
from typing import Any, ClassVar

from corate.arrays import Doubles
from corate.kernels.rows import Rows
from corate.models.auto.linear.ranker import LinearState
from corate.models.auto.ranker.ranker import Question, Ranker
from corate.models.auto.signal_set import SignalSet
from corate.models.auto.similar import Likeness
from corate.models.content.state import ContentState
from corate.models.factor.model import FittedFactor
from corate.models.state import Lazy, State, require, require_shape


@dataclass(frozen=True, eq=False)
class AutoState(State):
    """One field for each stage of a fit. A stage is None where the data has no use for it."""

    version: ClassVar[int] = 2

    rating: FittedFactor | None
    linear: Lazy[LinearState]
    content: Lazy[ContentState | None]
    list_ends: Lazy[Doubles | None]  # the linear ranker's scale, for the attributes
    likeness: Likeness
    questions: Lazy[tuple[Question, ...]]  # those that have a ranker
    signals: Lazy[SignalSet | None]
    for_you: Lazy[Ranker | None]
    next: Lazy[Ranker | None]
    cart: Lazy[Ranker | None]
    past: Lazy[Ranker | None]
    together: Lazy[Rows | None]
    after: Lazy[Rows | None]
    nearby: Lazy[Rows | None]  # without baskets, the items that share histories beyond chance
    lost_its_rankers: bool = False  # to an upgrade

    @classmethod
    def upgraded(cls, version: int, saved: dict[str, Any]) -> dict[str, Any]:
        """Version 1 had rankers over other features. Its relations survive."""
        content, forecast = saved["content"], saved["forecast"]
        has_baskets = forecast is not None and forecast["cart"] is not None
        return {
            "rating": saved["rating"],
            "linear": saved["ranking"],
            "content": content,
            "list_ends": content and content["bars"]["unordered"],
            "likeness": saved["likeness"]
            | {"least_doubt": 0, "unproven": 2 / 3, "newcomer_trust": 0, "few_unsold": 1e9},
            "questions": [],
            **dict.fromkeys(("signals", "for_you", "next", "cart", "past", "nearby")),
            "together": forecast["evidence"]["links"]["hops"] if has_baskets else None,
            "after": forecast and forecast["after"],
            "lost_its_rankers": forecast is not None,
        }

    def ranker(self, question: Question) -> Ranker:
        stages = {"for-you": self.for_you, "next": self.next, "cart": self.cart, "past": self.past}
        ranker = stages[question].get()
        require(ranker is not None, question)
        assert ranker is not None
        return ranker

    def check(self, n_items: int) -> None:
        signals, list_ends = self.signals.get(), self.list_ends.get()
        for question in self.questions.get():
            names = tuple(feature.name for feature in signals.features) if signals else None
            require(self.ranker(question).features == names, "a ranker's features")
        for relation in (self.together.get(), self.after.get(), self.nearby.get()):
            if relation is not None:
                require_shape(relation, (n_items, n_items), "a relation")
        if self.content.get() is not None:
            require(list_ends is not None and list_ends.ndim == 2 and len(list_ends) == 2, "list_ends")
