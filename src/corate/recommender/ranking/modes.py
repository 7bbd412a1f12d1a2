"""Which model answers a mode, and which of a user's own items that mode may list."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from corate.arrays import Doubles, Floats, Ints, Longs, Mask
from corate.data.events import FEW_REPEATS
from corate.data.interactions import Interactions, Mode, Profiles, entry_keys, rows_of_keys, without
from corate.data.later import LaterEvents
from corate.errors import CorateError
from corate.kernels.blas import serial_blas
from corate.kernels.rows import Rows, first_columns, starts_of
from corate.models.base import Fitted, Model, Scores, Selection, Terms
from corate.models.baseline import Baseline, FittedBaseline
from corate.models.context.model import FactLifts
from corate.models.popular import Popular
from corate.models.repeat import Repeat
from corate.models.trending import Trending
from corate.recommender.ranking.predictions import Pairs
from corate.recommender.ranking.widths import narrowed_selection, padded_order
from corate.recommender.request.query import MODES

_FALLBACKS: dict[str, Model] = {
    "popular": Popular(),
    "baseline": Baseline(),
    "trending": Trending(),
    "repeat": Repeat(),
    "facts": FactLifts(),
}
_STAND_INS = {"again": "repeat", "trending": "trending"}  # the fallback for a mode that the model lacks
_NEEDS: dict[Mode, str] = {
    "next": "needs to know the order of each user's events, and this data has no times or baskets. "
    "Name their columns with --columns time=NAME,basket=NAME, or use mode for-you.",
    "again": "needs data in which users come back to an item, and here none does. "
    "Fit on the whole log, with a row for each purchase, or use mode for-you.",
    "trending": "needs times that all users share, and this data has none. "
    "Name their column with --columns time=NAME. For what is popular overall, use the model popular.",
}


def union(first: Rows, second: Rows) -> Rows:
    """Return each row's items from both, rising and each once."""
    if first.height == 1:
        items = np.sort(np.concatenate([first.indices, second.indices]))
        if (repeated := items[1:] == items[:-1]).any():
            items = np.delete(items, np.flatnonzero(repeated))
        return Rows(np.array([0, len(items)]), items, np.ones(len(items), np.float32), first.width)
    keys = np.sort(np.concatenate([entry_keys(first), entry_keys(second)]))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return rows_of_keys(keys, np.ones(len(keys), np.float32), first.height, first.width)


class ModeScorer:
    """A model in one mode, on all the recommender's items. A fallback knows fewer, and gives the rest no score."""

    def __init__(self, fitted: Fitted[Any], mode: Mode, n_items: int) -> None:
        self.fitted, self.mode, self.n_items = fitted, mode, n_items
        self._known = fitted.n_items
        self.cuts_candidates = type(fitted).scores_for is not Fitted.scores_for
        self._padded: tuple[Floats, tuple[Ints, Floats]] | None = None

    def known_entries(self, rows: Rows) -> Rows:
        return first_columns(rows, self._known)

    def asked(self, profiles: Profiles) -> Profiles:
        """Return profiles as the model takes them."""
        profiles = profiles.of_first_items(self._known)
        return profiles if profiles.mode == self.mode else profiles._replace(mode=self.mode)

    def scores_for(self, profiles: Profiles, selection: Selection) -> Scores:
        if self._known == self.n_items:
            return self.fitted.scores_for(self.asked(profiles), selection)
        if self.cuts_candidates:
            selection = narrowed_selection(selection, self._known)
        scores = self.fitted.scores_for(self.asked(profiles), selection)
        if scores.common is None:
            return scores
        if self._padded is None or self._padded[0] is not scores.common[1]:  # it is the same one nearly every time
            self._padded = scores.common[1], padded_order(*scores.common, self.n_items)
        return scores._replace(common=self._padded[1])

    def terms(self, profiles: Profiles, rows: Ints, items: Ints) -> Terms:
        if self._known == self.n_items or (known := items < self._known).all():
            return self.fitted.terms(self.asked(profiles), rows, items)
        terms = self.fitted.terms(self.asked(profiles), rows[known], items[known])
        offset, lengths = np.zeros(len(rows)), np.zeros(len(rows), np.int64)
        offset[known], lengths[known] = terms.offset, terms.contributions.lengths
        return terms._replace(offset=offset, contributions=terms.contributions._replace(indptr=starts_of(lengths)))

    def pair_scores(self, profiles: Profiles, rows: Ints, items: Ints) -> Doubles:
        scores, known = np.zeros(len(rows)), items < self._known
        if known.any():
            scores[known] = self.fitted.pair_scores(self.asked(profiles), rows[known], items[known])
        return scores


class Scope(NamedTuple):
    """For each profile, the items that its list may not hold, and the only ones that it may."""

    hidden: Rows
    among: Rows | None = None

    def take(self, rows: np.ndarray) -> "Scope":
        return Scope(self.hidden.take(rows), None if self.among is None else self.among.take(rows))

    def row(self, row: int) -> "Scope":
        return Scope(self.hidden.slice(row, row + 1), None if self.among is None else self.among.slice(row, row + 1))


class Models:
    """The fitted model, and the simple ones that stand in where it has no answer."""

    def __init__(
        self,
        fitted: Fitted[Any],
        data: Interactions,
        fallbacks: dict[str, Fitted[Any]],
        sealed: bool,
        later_width: int = 0,
    ) -> None:
        """Unless `sealed`, as a loaded model is, a fallback that is missing is learned when it is first needed.

        The items below `later_width` can be listed, even if the model does not know them.
        """
        self._later_width = later_width
        self.fitted, self.fallbacks, self.sealed, self.data = fitted, dict(fallbacks), sealed, data
        self._shape = data.shape if fitted.data.grouping is None else fitted.data.shape
        self.spectra: dict[int, tuple[Floats, Longs]] = {}
        self._scorers: dict[tuple[Mode, bool], ModeScorer] = {}

    def with_fitted(self, fitted: Fitted[Any]) -> "Models":
        """Return these with another form of the same model."""
        other = Models(fitted, self.data, self.fallbacks, self.sealed, self._later_width)
        other.spectra = self.spectra
        return other

    def with_events(self, later: LaterEvents) -> "Models":
        """Hand later events to the model and to every fallback, once each."""
        parts = self.parts()
        distinct = {id(part): part for part in parts.values()}
        updated = {key: part.with_events(later) for key, part in distinct.items()}
        fallbacks = {name: updated[id(part)] for name, part in parts.items()}
        other = Models(fallbacks.pop("fitted"), self.data, fallbacks, self.sealed, later.histories.width)
        other.spectra = self.spectra
        return other

    @cached_property
    def n_items(self) -> int:
        return max(self.fitted.n_items, self._later_width)

    def fallback(self, name: str) -> Any:
        if name not in self.fallbacks:
            own = self.fitted if self.fitted.model == _FALLBACKS[name] else getattr(self.fitted, name, None)
            self.fallbacks[name] = own if isinstance(own, Fitted) else self.fitted.part(_FALLBACKS[name])
        return self.fallbacks[name]

    @property
    def baseline(self) -> FittedBaseline:
        return self.fallback("baseline")

    def pairs(self, profiles: Profiles, rows: Ints, items: Ints) -> Pairs:
        """Return pairs to predict. An item that the model does not know counts as unknown."""
        known = self.fitted.n_items
        if known < self.n_items:
            profiles, items = profiles.of_first_items(known), np.where(items < known, items, np.int32(-1))
        return Pairs(profiles, rows, items, self.baseline)

    def _data_allows(self, mode: Mode) -> bool:
        shape = self._shape
        if mode == "next":
            return shape.clock != "none" or shape.baskets or shape.repeats > 0 or bool(shape.vocabulary)
        if mode == "again":
            return shape.repeats > 0 or self.data.scale.kind == "counts"
        return mode == "for-you" or shape.clock in ("timeline", "dates")

    def _file_allows(self, mode: Mode) -> bool:
        if mode == "for-you" or not self.sealed:
            return True
        return not self.data.merged if mode == "next" else _STAND_INS[mode] in self.fallbacks

    @cached_property
    def modes(self) -> tuple[Mode, ...]:
        own = self.fitted.modes
        return tuple(mode for mode in MODES if mode in own or (self._data_allows(mode) and self._file_allows(mode)))

    @property
    def has_facts(self) -> bool:
        events = self.data.events
        return "facts" in self.fallbacks if self.sealed else events is not None and events.facts is not None

    def parts(self) -> dict[str, Fitted[Any]]:
        """Return the model and every fallback that it may need, by name."""
        needed = {
            "popular": True,
            "baseline": self.data.scale.kind == "ratings",
            "trending": "trending" in self.modes and "trending" not in self.fitted.modes,
            "repeat": "again" in self.modes and "again" not in self.fitted.modes,
            "facts": self.has_facts,
        }
        return {"fitted": self.fitted} | {name: self.fallback(name) for name in needed if needed[name]}

    def _refusal(self, mode: Mode) -> CorateError:
        if self.data.merged:
            return CorateError(
                f"Mode {mode} needs each user's events, which a model file from corate 0.1 does not hold. "
                "Fit the model again on the original data."
            )
        return CorateError(f"Mode {mode} {_NEEDS[mode]}")

    def _choose(self, mode: Mode, include_seen: bool) -> ModeScorer:
        if mode != "for-you" and mode not in self.modes:
            raise self._refusal(mode)
        if mode == "for-you" and include_seen and "next" in self.fitted.modes and self._people_repeat:
            mode = "next"
        if mode == "for-you" or mode in self.fitted.modes:
            return ModeScorer(self.fitted, mode, self.n_items)
        if mode == "next":
            return ModeScorer(self.fitted, "for-you", self.n_items)
        return ModeScorer(self.fallback(_STAND_INS[mode]), mode, self.n_items)

    def scorer(self, mode: Mode, include_seen: bool = False) -> ModeScorer:
        """Return what answers a mode, or say what that would need."""
        if (mode, include_seen) not in self._scorers:
            self._scorers[mode, include_seen] = self._choose(mode, include_seen)
        return self._scorers[mode, include_seen]

    @cached_property
    def for_anyone(self) -> ModeScorer:
        """What answers for someone with no history: what is popular now, or without times popular overall."""
        if "trending" in self.modes:
            return self.scorer("trending")
        return ModeScorer(self.fallback("popular"), "for-you", self.n_items)

    @cached_property
    def popularity(self) -> tuple[Ints, Floats]:
        """Every item in the order that tops lists up, and its likes."""
        popular = self.fallback("popular")
        return padded_order(popular.order, popular.likes, self.n_items)

    def coordinates(self, rank: int) -> tuple[Floats, Longs]:
        """Return each rated item's leading singular coordinates in who has what, and its number of users."""
        from corate.models.spectral import spectrum

        if rank not in self.spectra:
            with serial_blas():
                found = spectrum(self.fitted.shards, rank + 1, self.fitted.seed)
            # The first direction is popularity itself, which all items share.
            self.spectra[rank] = (found.directions * found.strengths)[:, 1:], found.counts
        return self.spectra[rank]

    @property
    def _people_repeat(self) -> bool:
        return self._shape.repeats >= FEW_REPEATS

    def _against(self, rows: Rows) -> Mask:
        return self.data.scale.preference(rows.values) < 0

    def scope(self, profiles: Profiles, mode: Mode, include_seen: bool, excluded: Rows | None) -> Scope:
        """An open basket's items and the `excluded` ones are hidden in every mode."""
        rows = profiles.rows
        if include_seen or mode == "again":
            hidden = Rows.empty(rows.height, self.n_items)
        elif (mode == "next" or profiles.cart) and self._people_repeat:
            hidden = rows.keep(self._against(rows))
        else:
            hidden = profiles.owned()
        if hidden.width != self.n_items:
            hidden = hidden._replace(width=self.n_items)
        if profiles.cart:
            hidden = union(hidden, profiles.in_cart())
        if excluded is not None:
            hidden = union(hidden, excluded)
        if mode != "again":
            return Scope(hidden)
        own = without(profiles.owned(), rows.keep(self._against(rows)))
        return Scope(hidden, without(own, hidden)._replace(width=self.n_items))
