"""What is asked of a list, apart from whom it is for: its length, moment, mode and rules."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, Literal, NamedTuple, get_args

from corate.data.interactions import Mode
from corate.errors import CorateError, unknown
from corate.recommender.request.checks import checked_n
from corate.recommender.request.conditions import Boost, Cap, Condition, read_boosts, read_caps, read_conditions
from corate.recommender.request.context import Context, read_context
from corate.recommender.request.merchandising import Slot, Weight, read_slots, read_weights
from corate.recommender.request.moment import Time, read_moment

MODES: tuple[Mode, ...] = get_args(Mode)


class Query(NamedTuple):
    """The options that a batch of lists shares. Lists with equal queries can be made together."""

    n: int = 10
    offset: int = 0
    time: Time | Literal["last"] | None = None
    mode: Mode = "for-you"
    include_seen: bool = False
    where: tuple[Condition, ...] = ()
    cap: tuple[Cap, ...] = ()
    boost: tuple[Boost, ...] = ()
    diversity: float = 0.0
    why: bool = False
    predicted: bool = False
    context: Context = ()
    weigh: tuple[Weight, ...] = ()
    slot: tuple[Slot, ...] = ()

    @staticmethod
    def of(n: int = 10, **options: Any) -> "Query":
        """Check options as people write them. Those that name people or items are no part of a query."""
        checked = {name: _READERS[name](value) for name, value in options.items() if name in _READERS}
        return Query(checked_n(n), **checked)


def _read_mode(mode: Any) -> Mode:
    if mode not in MODES:
        raise unknown("mode", mode, MODES)
    return mode


def _read_diversity(diversity: Any) -> float:
    if not isinstance(diversity, Real) or not 0 <= float(diversity) <= 1:
        raise CorateError(f"diversity must be from 0 to 1, not {diversity!r}.")
    return float(diversity)


_READERS: dict[str, Callable[[Any], Any]] = {
    "offset": partial(checked_n, name="offset", least=0),
    "time": read_moment,
    "context": read_context,
    "mode": _read_mode,
    "include_seen": bool,
    "where": read_conditions,
    "cap": read_caps,
    "boost": read_boosts,
    "weigh": read_weights,
    "slot": read_slots,
    "diversity": _read_diversity,
    "why": bool,
    "predicted": bool,
}
