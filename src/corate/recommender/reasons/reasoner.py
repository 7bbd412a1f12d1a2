"""Why each row is in its list: a sentence, and its kind and items for a site that words its own."""

import re
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corate.arrays import Floats, Ints, Longs, Mask
from corate.data.events import Events
from corate.data.fees import FEE_TITLE
from corate.data.interactions import Profiles, among, entry_keys
from corate.data.items import Items
from corate.data.ratings import Ratings
from corate.kernels import pool
from corate.kernels.lists.listing import strongest_terms
from corate.kernels.rows import starts_of
from corate.recommender.ranking.modes import Models, ModeScorer
from corate.recommender.reasons.popularity import Popularity
from corate.recommender.reasons.verbs import VERBS, data_verb, own_sentence, verb_of
from corate.wording import counted

_BATCH_TERMS = 1 << 22
_CANDIDATES = 5
_NEUTRAL, _OWN = _CANDIDATES, _CANDIDATES + 1
_WORTH_NAMING = 0.5  # a second reason needs this share of the first
_ROUNDING = 1e-5  # a term below this share of its score is no reason
_REMEMBERED = 1 << 14
_DAY = 86_400
_VERB_NAMES = list(VERBS)
_FEE_TITLE = re.compile(FEE_TITLE)


class Reasons(NamedTuple):
    texts: list[str | None]  # None where nothing true can be said
    kinds: list[str | None]
    items: Ints  # rows × 2: the items that each sentence names, or -1

    @staticmethod
    def stack(parts: "list[Reasons]") -> "Reasons":
        texts, kinds = [text for part in parts for text in part.texts], [kind for part in parts for kind in part.kinds]
        return Reasons(texts, kinds, np.concatenate([part.items for part in parts]))


class _StrongestTerms(NamedTuple):
    """For each listed row, its largest terms as entries of the profiles; see `strongest_terms`."""

    entries: Longs
    sizes: Floats
    supporters: Longs  # where the terms are users, how many are for the item
    is_impersonal: Mask  # most of its score is what anyone would get


class _Habits(NamedTuple):
    """For each entry of some profiles: in how many steps it was a goal, and the mean days between those, or 0."""

    counts: Longs
    gaps: np.ndarray
    has_begun: Mask  # by the moment of the question

    @staticmethod
    def of(events: Events, dated: bool, moment: int | str | None) -> "_Habits":
        order, starts, _ = events.pairs()
        pairs = np.searchsorted(starts, np.arange(events.size), "right") - 1
        is_past = np.ones(events.size, bool)
        if isinstance(moment, int) and events.times is not None:
            is_past = events.times <= moment
        has_begun = np.bincount(pairs, is_past[order], len(starts)) > 0
        goals = np.flatnonzero((events.has_role("goal") & is_past)[order])
        when = events.times // _DAY if dated and events.times is not None else np.cumsum(events.step_starts())
        pairs, when = pairs[goals], when[order[goals]]
        distinct = (np.diff(pairs, prepend=-1) != 0) | (np.diff(when, prepend=0) != 0)
        pairs, when = pairs[distinct], when[distinct]
        counts, gaps = np.bincount(pairs, minlength=len(starts)), np.zeros(len(starts))
        if dated and events.times is not None:
            again = np.flatnonzero(np.diff(pairs) == 0)
            gaps = np.bincount(pairs[again], np.diff(when)[again], len(starts)) / np.maximum(counts - 1, 1)
        return _Habits(counts, gaps, has_begun)


class Reasoner:
    """Names the items of a history that add most to a score. Where there are none, an item may be popular."""

    def __init__(self, ratings: Ratings, items: Items, models: Models) -> None:
        self._ratings, self._items, self._models = ratings, items, models
        self._scale, self.facts = ratings.feedback.scale, ratings.facts
        self._popularity = Popularity(models)
        self._label = lru_cache(_REMEMBERED)(items.label)
        self._sentence = lru_cache(_REMEMBERED)(self._new_sentence)

    @cached_property
    def _verb(self) -> str:
        return data_verb(self._ratings)

    @cached_property
    def _titles(self) -> Ints:
        """A number for each item, which items with one title share."""
        numbers = np.arange(len(self._items), dtype=np.int32)
        if self._items.titles is None:
            return numbers
        codes = self._items.attribute("title").codes
        return np.where(codes > 0, -codes, numbers)

    def _signs(self, values: Floats) -> NDArray[np.int8]:
        """1 for a like or for interest, and -1 for a dislike. A dislike can add to a score, but is no reason."""
        scale = self._scale
        against = scale.preference(values) < 0
        in_favour = scale.liked(values) if scale.kind == "ratings" else ~against
        return in_favour.view(np.int8) - against.view(np.int8)

    def _verbs(self, profiles: Profiles) -> np.ndarray:
        """Return what was done with each entry, as a place in VERBS. A goal says more than interest does."""
        rows, events = profiles.rows, profiles.events
        verbs = np.full(rows.size, _VERB_NAMES.index(self._verb))
        if self._scale.kind == "ratings":
            verbs[~self._scale.liked(rows.values)] = _VERB_NAMES.index("rated")
            verbs[np.isnan(rows.values)] = _VERB_NAMES.index("viewed")
        elif events is not None and events.kinds is not None and events.size:
            order, starts, _ = events.pairs()
            weights = np.array([{"goal": 2, "interest": 1}.get(kind.role, 0) for kind in events.vocabulary])
            weight_then_position = weights[events.kinds[order]] * events.size + order
            telling = np.maximum.reduceat(weight_then_position, starts) % events.size
            names = np.array([_VERB_NAMES.index(verb_of(kind, self._verb)) for kind in events.vocabulary])
            verbs = names[events.kinds[telling]]
        if profiles.cart:
            verbs[among(entry_keys(rows), entry_keys(profiles.in_cart()))] = _VERB_NAMES.index("in-cart")
        return verbs

    def _terms(
        self, scorer: ModeScorer, profiles: Profiles, rows: Ints, items: Ints, evidence: Floats
    ) -> _StrongestTerms:
        shape = (len(items), _CANDIDATES + 2)
        found = _StrongestTerms(
            entries=np.full(shape, -1),
            sizes=np.zeros(shape, np.float32),
            supporters=np.zeros(len(items), np.int64),
            is_impersonal=np.zeros(len(items), bool),
        )
        if not (asked := np.flatnonzero(evidence > 0)).size:
            return found
        signs = self._signs(profiles.rows.values)
        entry_of = np.zeros(self._models.n_items, np.int32)
        for start, stop in pool.balanced(starts_of(profiles.rows.lengths[rows[asked]] + 100), _BATCH_TERMS):
            pairs = asked[start:stop]
            whose, listed = rows[pairs], items[pairs]
            first, last = int(whose[0]), int(whose[-1])
            terms = scorer.terms(profiles.slice(first, last + 1), whose - np.int32(first), listed)
            shares = terms.contributions
            if terms.offset_is_popularity:
                found.is_impersonal[pairs] = terms.offset > shares.sums()[0]
            if terms.axis == "user":
                found.supporters[pairs] = shares.with_values(shares.values > 0).sums()[0]
                shares = shares.keep(np.zeros(shares.size, bool))
            least = np.float32(_ROUNDING) * evidence[pairs]
            entries, sizes = found.entries[pairs], found.sizes[pairs]
            strongest_terms(shares, profiles.rows, signs, whose, listed, least, entry_of, entries, sizes)
            found.entries[pairs], found.sizes[pairs] = entries, sizes
        return found

    def _without_fees(self, history: Ints, entries: Longs, sizes: Floats) -> tuple[Longs, Floats]:
        """Postage can say much about a customer, but nobody chose it."""
        if self._verb != "bought":
            return entries, sizes
        fees = [item for item in np.unique(history[entries]).tolist() if _FEE_TITLE.match(self._label(item))]
        is_fee = np.isin(history[entries], fees)
        order = np.argsort(is_fee, axis=1, kind="stable")
        return np.take_along_axis(np.where(is_fee, -1, entries), order, 1), np.take_along_axis(sizes, order, 1)

    def _chosen(self, history: Ints, items: Ints, terms: _StrongestTerms) -> Longs:
        """Return two entries for each row, or -1: the largest term, and the next with another title if it is large too.

        An item that the user neither liked nor disliked is named only if no liked one counts.
        """
        entries, sizes = self._without_fees(history, terms.entries[:, :_CANDIDATES], terms.sizes[:, :_CANDIDATES])
        titles, listed_titles = self._titles[history[entries]], self._titles[items, None]
        is_large = (entries >= 0) & (sizes >= _WORTH_NAMING * sizes[:, :1])
        is_distinct = (titles != titles[:, :1]) & (titles != listed_titles) & (titles[:, :1] != listed_titles)
        may_follow = is_large & is_distinct
        firsts = np.where(entries[:, 0] >= 0, entries[:, 0], terms.entries[:, _NEUTRAL])
        seconds = entries[np.arange(len(items)), may_follow.argmax(axis=1)]
        chosen = np.column_stack([firsts, np.where(may_follow.any(axis=1), seconds, -1)])
        chosen[terms.is_impersonal] = -1
        return chosen

    def _general(self, scorer: ModeScorer, profiles: Profiles, rows: Ints, items: Ints, evidence: Floats) -> Reasons:
        """Return the reason of each row if no item can be named. One that the model is against has none."""
        is_for_anyone = "trending" in (scorer.mode, scorer.fitted.model.name)
        texts, kinds = self._popularity.reasons(items, is_for_anyone | (profiles.rows.lengths[rows] == 0))
        texts[evidence < 0] = kinds[evidence < 0] = None
        return Reasons(texts.tolist(), kinds.tolist(), np.full((len(items), 2), -1, np.int32))

    def reasons(
        self,
        scorer: ModeScorer,
        profiles: Profiles,
        rows: Ints,
        items: Ints,
        evidence: Floats,
        by_attributes: Mask,
        had: Ints,
    ) -> Reasons:
        """`had` has the item to name for each entry of the profiles, which may be another variant of it."""
        found = self._general(scorer, profiles, rows, items, evidence)
        terms = self._terms(scorer, profiles, rows, items, evidence)
        for row in np.flatnonzero(terms.supporters).tolist():
            users = counted(int(terms.supporters[row]), "user")
            found.texts[row], found.kinds[row] = f"because {users} with similar taste {self._verb} it", "neighbours"
        if terms.entries.max(initial=-1) < 0:
            return found
        history, verbs = profiles.rows.indices, self._verbs(profiles)
        chosen, own = self._chosen(history, items, terms), terms.entries[:, _OWN]
        if own.max() >= 0:
            # An item of the user's own is listed for that, unless other items weigh more.
            is_own = (terms.sizes[:, _OWN] >= terms.sizes[:, 0]) | terms.is_impersonal | (scorer.mode == "again")
            is_not_disliked = self._signs(profiles.rows.values[own]) >= 0
            repeats = np.flatnonzero(is_own & (own >= 0) & is_not_disliked)
            repeats = self._tell_repeats(found, profiles, repeats, own[repeats], verbs)
            found.items[repeats, 0] = had[own[repeats]]
            chosen[repeats] = -1
        told = np.flatnonzero(chosen[:, 0] >= 0)
        chosen = chosen[told]
        found.items[told] = named = np.where(chosen >= 0, had[chosen], -1)
        done = verbs[chosen]
        for row, pair, (verb, second_verb) in zip(told.tolist(), named.tolist(), done.tolist(), strict=True):
            found.texts[row], found.kinds[row] = self._sentence(*pair, verb, second_verb), _VERB_NAMES[verb]
        is_namesake = self._titles[named[:, 0]] == self._titles[items[told]]
        self._tell_namesakes(found, told[is_namesake], done[is_namesake, 0])
        firsts = history[chosen[:, 0]]
        names_a_new_item = firsts >= scorer.fitted.data.n_items
        if (sharing := (by_attributes[told] | names_a_new_item) & ~is_namesake).any():
            self._tell_shared(found, scorer, told[sharing], items[told[sharing]], firsts[sharing], done[sharing, 0])
        return found

    def _tell_repeats(self, found: Reasons, profiles: Profiles, rows: Longs, entries: Longs, verbs: Longs) -> Longs:
        """Return the rows that are told, which are those whose item the user had by the moment of the question."""
        events, dated = profiles.events, self._ratings.feedback.shape.clock == "dates"
        habits = None if events is None or not len(rows) else _Habits.of(events, dated, profiles.time)
        if habits is not None:
            rows, entries = rows[habits.has_begun[entries]], entries[habits.has_begun[entries]]
        for row, entry in zip(rows.tolist(), entries.tolist(), strict=True):
            count, gap = (1, 0) if habits is None else (int(habits.counts[entry]), round(habits.gaps[entry]))
            found.texts[row], found.kinds[row] = own_sentence(_VERB_NAMES[verbs[entry]], count, gap), "repeat"
        return rows

    def _tell_namesakes(self, found: Reasons, rows: Longs, verbs: Longs) -> None:
        """Say that the item which a reason names is not the listed one, although it has the same title."""
        for row, verb in zip(rows.tolist(), verbs.tolist(), strict=True):
            name = f"another item called {self._label(int(found.items[row, 0]))}"
            found.texts[row] = f"because you {VERBS[_VERB_NAMES[verb]].past.format(name)}"

    def _tell_shared(
        self, found: Reasons, scorer: ModeScorer, rows: Longs, items: Ints, firsts: Ints, verbs: Longs
    ) -> None:
        """Say what each item shares with the first one that its reason names."""
        shared = scorer.fitted.shared_attributes(items, firsts)
        for row, verb, what in zip(rows.tolist(), verbs.tolist(), shared, strict=True):
            if what:
                found.texts[row] = f"{self._sentence(int(found.items[row, 0]), -1, verb, -1)}, which shares {what}"
                found.kinds[row], found.items[row, 1] = "attributes", -1

    def _new_sentence(self, first: int, second: int, first_verb: int, second_verb: int) -> str:
        names, phrase = self._label(first), VERBS[_VERB_NAMES[first_verb]].past
        if second < 0:
            return f"because you {phrase.format(names)}"
        if second_verb == first_verb:
            return f"because you {phrase.format(f'{names} and {self._label(second)}')}"
        other = VERBS[_VERB_NAMES[second_verb]].past.format(self._label(second))
        return f"because you {phrase.format(names)} and {other}"
