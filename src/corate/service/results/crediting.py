"""The rules that credit an event to a list, and count it for its user's experiments."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from corate.service.results.acts import Act
from corate.service.results.experiments import Metric
from corate.service.results.lists import ShownList
from corate.service.results.sums import Sums
from corate.service.results.tables import DAY, SECOND
from corate.service.results.trials import OTHER_ROWS, TrialCounts

CLICK_WINDOW = 30 * 60 * SECOND
PURCHASE_WINDOW = 7 * DAY
CLOCK_SLACK = 5 * SECOND  # an event's time is in whole seconds, and may come from the site's clock


class Event(NamedTuple):
    sequence: int  # when it was posted
    place: int
    user_key: int
    item_id: str
    act: Act
    time: int
    list_id: bytes | None
    basket_key: bytes | None
    quantity: float
    revenue: float | None
    product: frozenset[str]  # its item, and any other variants of the same product

    def follows(self, moment: int) -> bool:
        return self.sequence > moment and self.time > moment - CLOCK_SLACK


@dataclass
class Credit:
    """A row of `corate_credits`: a credited click, or any purchase with what has not been returned of it."""

    sequence: int
    place: int
    user_key: int
    item_id: str
    act: str
    time: int
    list_id: bytes | None
    placement: str | None
    basket_key: bytes | None
    quantity: float
    revenue: float


class Membership(NamedTuple):
    user_key: int
    experiment: str
    metric: Metric
    joined: int


@lru_cache(1024)
def _items_of(items: str) -> frozenset[str]:
    return frozenset(json.loads(items))


class Ledger:
    """Takes events in order, given what the store has on their users, and gathers what is to be written."""

    def __init__(self, lists: Iterable[ShownList], credits: Iterable[Credit], members: Iterable[Membership]) -> None:
        self._lists = {each.id: each for each in sorted(lists, reverse=True)}
        self._lists_of: dict[int | None, list[ShownList]] = defaultdict(list)  # the latest first
        for shown in self._lists.values():
            self._lists_of[shown.user_key].append(shown)
        self._credits_of: dict[tuple[int, str], list[Credit]] = defaultdict(list)
        for credit in credits:
            self._credits_of[credit.user_key, credit.item_id].append(credit)
        self._memberships: dict[int, list[Membership]] = defaultdict(list)
        for member in members:
            self._memberships[member.user_key].append(member)

        self.sums, self.trials = Sums(), TrialCounts()
        self.changed: dict[tuple[int, int], Credit] = {}
        self.gains: dict[tuple[int, str], float] = defaultdict(float)  # by user and experiment

    def take(self, event: Event) -> None:
        if event.act == "purchase":
            self._purchase(event)
        elif event.act == "return":
            self._return(event)
        else:
            self._click(event)

    def _click(self, event: Event) -> None:
        """A row of a list is clicked once, though a site may post the click, the page's view and a cart."""
        if event.act == "click":
            self._gain(event, "clicks", 1)
        shown = self._named_list(event) or self._latest_list(event)
        if shown is None or any(click.list_id == shown.id for click in self._earlier(event, "click")):
            return
        self._keep(event, "click", shown.id, shown.placement)
        self.sums.add(shown.id, shown.placement, "clicks")
        if shown.trial is not None:
            self.trials.add(shown.placement, shown.trial if shown.watched in event.product else OTHER_ROWS, "clicks")

    def _purchase(self, event: Event) -> None:
        revenue = event.revenue or 0.0
        self._gain(event, "purchases", 1)
        self._gain(event, "revenue", revenue)
        list_id = placement = None
        if shown := self._named_list(event):
            list_id, placement = shown.id, shown.placement
        elif click := self._latest_click(event):
            list_id, placement = click.list_id, click.placement
        self._keep(event, "purchase", list_id, placement)
        if list_id and placement:
            self.sums.add(list_id, placement, "purchases")
            self.sums.add(list_id, placement, "revenue", revenue)

    def _return(self, event: Event) -> None:
        """It takes back its own `revenue`, or else its share of the purchase's, and never more than is left."""
        if (purchase := self._returned_purchase(event)) is None:
            return
        quantity = min(event.quantity, purchase.quantity)
        if event.revenue is not None:
            refund = min(abs(event.revenue), max(purchase.revenue, 0))
        else:
            refund = purchase.revenue * quantity / purchase.quantity if purchase.quantity else purchase.revenue
        purchase.quantity -= quantity
        purchase.revenue -= refund
        self.changed[purchase.sequence, purchase.place] = purchase
        self._gain(event._replace(sequence=purchase.sequence, time=purchase.time), "revenue", -refund)
        if purchase.list_id and purchase.placement:
            self.sums.add(purchase.list_id, purchase.placement, "returns")
            self.sums.add(purchase.list_id, purchase.placement, "revenue", -refund)

    def _named_list(self, event: Event) -> ShownList | None:
        return None if event.list_id is None else self._lists.get(event.list_id)

    def _latest_list(self, event: Event) -> ShownList | None:
        for shown in self._lists_of.get(event.user_key, ()):
            is_recent = event.follows(shown.time) and event.time - shown.time <= CLICK_WINDOW
            if is_recent and not event.product.isdisjoint(_items_of(shown.items)):
                return shown
        return None

    def _earlier(self, event: Event, act: str) -> list[Credit]:
        credits = (each for item in event.product for each in self._credits_of.get((event.user_key, item), ()))
        return [each for each in credits if each.act == act]

    def _latest_click(self, event: Event) -> Credit | None:
        clicks = [
            each for each in self._earlier(event, "click") if -CLOCK_SLACK <= event.time - each.time <= PURCHASE_WINDOW
        ]
        return max(clicks, key=lambda click: (click.time, click.sequence, click.place), default=None)

    def _returned_purchase(self, event: Event) -> Credit | None:
        """Prefer a purchase of the very variant, then one in its basket, then one from its list, then the latest."""

        def fit(purchase: Credit) -> tuple[bool, bool, bool, int, int]:
            in_basket = event.basket_key is not None and purchase.basket_key == event.basket_key
            from_list = event.list_id is not None and purchase.list_id == event.list_id
            return purchase.item_id == event.item_id, in_basket, from_list, purchase.time, purchase.sequence

        kept = [each for each in self._earlier(event, "purchase") if each.quantity > 0 or each.revenue > 0]
        return max(kept, key=fit, default=None)

    def _keep(self, event: Event, act: str, list_id: bytes | None, placement: str | None) -> None:
        fields: dict[str, Any] = event._asdict() | {"act": act, "list_id": list_id, "revenue": event.revenue or 0.0}
        del fields["product"]
        credit = self.changed[event.sequence, event.place] = Credit(**fields, placement=placement)
        self._credits_of[event.user_key, event.item_id].append(credit)

    def _gain(self, event: Event, metric: Metric, amount: float) -> None:
        for member in self._memberships.get(event.user_key, ()):
            if member.metric == metric and event.follows(member.joined):
                self.gains[event.user_key, member.experiment] += amount
