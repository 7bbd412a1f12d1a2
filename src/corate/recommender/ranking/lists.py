"""From one batch of a request to its rows: the one path, for every model and interface."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corate.arrays import Floats, Ints, Mask
from corate.data.interactions import Profiles
from corate.kernels.rows import Rows
from corate.models.base import Scores
from corate.recommender.catalog.variants import Variants
from corate.recommender.ranking.modes import Models, ModeScorer, Scope
from corate.recommender.ranking.newcomers import Newcomers
from corate.recommender.ranking.ranked import ATTRIBUTES, POPULAR, SLOT, RankedList
from corate.recommender.ranking.selection import Picked, scores_at
from corate.recommender.ranking.slots import AnySelector
from corate.recommender.reasons.facts import tell_facts
from corate.recommender.reasons.reasoner import Reasoner
from corate.recommender.request.query import Query
from corate.recommender.request.request import Request

_ROUNDING = 2e-5  # of a list's best score; many times what single precision loses


class _Grid(NamedTuple):
    """A row of places for each profile. An unused place holds item -1."""

    items: Ints
    scores: Floats
    evidence: Floats  # above 0 where the model is for the item, below where it is against, and 0 for a popular one
    sources: NDArray[np.uint8]  # SLOT for the first slot, and one more for each further one

    def put(self, rows: np.ndarray | slice, other: "_Grid") -> None:
        self.items[rows] = other.items
        self.scores[rows] = other.scores
        self.evidence[rows] = other.evidence
        self.sources[rows] = other.sources


def ranked_list(
    request: Request,
    models: Models,
    selector: AnySelector,
    reasoner: Reasoner,
    variants: Variants | None,
    as_if_alone: bool = False,
) -> RankedList:
    """Have the model score, apply the rules, cut the page, and describe its rows."""
    own = request.profiles
    if variants is not None:
        request = _by_product(request, variants)
    profiles, query = request.profiles, request.query
    scorer = models.scorer(query.mode, query.include_seen)
    scope = _scope(request, models)
    grid = _best_items(models, selector, query, profiles, scope)
    if as_if_alone:
        # BLAS rounds a row differently in a batch, so a list whose order could hang on that is made again alone.
        for row in _near_ties(grid):
            alone = _best_items(models, selector, query, profiles.slice(row, row + 1), scope.row(row))
            grid.put(slice(row, row + 1), alone)
    newcomers = Newcomers.among(profiles, models, query.mode)
    if newcomers is not None:
        for some in newcomers.batches():
            theirs = profiles.take(some)
            picked = selector.pick(newcomers, theirs, scope.take(some), models.fitted.fatigue(theirs))
            grid.items[some], grid.scores[some] = picked.top
            grid.sources[some] = _with_slots(np.full(picked.top.items.shape, POPULAR, np.uint8), picked)

    rows, ranks, (items, scores, evidence, sources) = _page(grid, query)
    predicted = reasons = None
    if query.predicted and models.fitted.data.scale.kind == "ratings":
        predicted = models.pairs(profiles, rows, items).predict(models.fitted).values
    if query.why:
        had = profiles.rows.indices if variants is None else variants.had(own)
        reasons = reasoner.reasons(scorer, profiles, rows, items, evidence, sources == ATTRIBUTES, had)
        if newcomers is not None:
            tell_facts(reasons, newcomers, reasoner.facts, profiles, rows, items)
    if variants is not None:
        slots = np.maximum(sources, SLOT - 1) - (SLOT - 1)
        for slot, offered in enumerate(selector.offers):
            places = np.flatnonzero(slots == slot)
            items[places] = variants.shown(own, rows[places], items[places], offered)
    if query.slot:
        sources = np.minimum(sources, SLOT)
    return RankedList(request.height, rows, ranks, items, scores, sources, predicted, reasons)


def _by_product(request: Request, variants: Variants) -> Request:
    return request._replace(
        profiles=variants.profiles(request.profiles),
        excluded=None if request.excluded is None else variants.rows(request.excluded),
        candidates=None if request.candidates is None else variants.rows(request.candidates),
    )


def _scope(request: Request, models: Models) -> Scope:
    if request.candidates is not None:
        return Scope(Rows.empty(request.height, models.n_items), request.candidates)
    return models.scope(request.profiles, request.query.mode, request.query.include_seen, request.excluded)


def _best_items(models: Models, selector: AnySelector, query: Query, profiles: Profiles, scope: Scope) -> _Grid:
    """Someone with no history that the model knows gets what is popular now."""
    scorer = models.scorer(query.mode, query.include_seen)
    rows = scorer.known_entries(profiles.rows)
    all_have_histories = rows.size > 0 and (rows.height == 1 or rows.lengths.all())
    if not all_have_histories and not models.fitted.ranks_newcomers:
        scorer = models.for_anyone
    fatigue = None if query.mode == "trending" else models.fitted.fatigue(profiles)
    picked = selector.pick(scorer, profiles, scope, fatigue)
    items, scores = picked.top
    if not all_have_histories or query.mode == "trending":
        evidence = np.zeros_like(scores)
    elif picked.common or query.mode == "again":
        evidence = np.ones_like(scores)
    else:
        evidence = scores
    sources = (evidence == 0).view(np.uint8)  # MODEL is 0 and POPULAR is 1
    if query.mode != "again":
        sources[_owed_to_attributes(scorer, picked) & (evidence > 0)] = ATTRIBUTES
    if picked.offset is not None:
        scores = (scores + picked.offset[:, None]).astype(np.float32)
    grid = _Grid(items, scores, evidence, _with_slots(sources, picked))
    if rows.size and not all_have_histories:
        known = np.flatnonzero(rows.lengths)
        grid.put(known, _best_items(models, selector, query, profiles.take(known), scope.take(known)))
    return grid


def _with_slots(sources: NDArray[np.uint8], picked: Picked) -> NDArray[np.uint8]:
    return sources if picked.slots is None else np.where(picked.slots > 0, picked.slots + (SLOT - 1), sources)


def _near_ties(grid: _Grid) -> list[int]:
    """Return the lists in which two of the model's scores are within rounding of each other."""
    gaps = np.abs(grid.scores[:, :-1] - grid.scores[:, 1:])
    is_close = gaps <= _ROUNDING * np.abs(grid.scores[:, :1])
    is_used = grid.items[:, 1:] >= 0
    is_personal = grid.evidence != 0
    either_is_personal = is_personal[:, :-1] | is_personal[:, 1:]
    return np.flatnonzero((is_close & is_used & either_is_personal).any(axis=1)).tolist()


def _page(grid: _Grid, query: Query) -> tuple[Ints, Ints, _Grid]:
    """Return the row and rank of each used place on the query's page, and what those places hold."""
    page = slice(query.offset, query.offset + query.n)
    items, scores = grid.items[:, page], grid.scores[:, page]
    evidence, sources = grid.evidence[:, page], grid.sources[:, page]
    height, length = items.shape
    rows = np.arange(height, dtype=np.int32).repeat(length)
    ranks = np.empty(items.shape, np.int32)
    ranks[:] = np.arange(query.offset + 1, query.offset + length + 1)
    all_are_full = -1 not in items[:, -1:].ravel().tolist()
    used = slice(None) if all_are_full else items.ravel() >= 0
    held = _Grid._make(column.ravel()[used] for column in (items, scores, evidence, sources))
    return rows[used], ranks.ravel()[used], held


def _owed_to_attributes(scorer: ModeScorer, picked: Picked) -> Mask:
    """Mark the places whose item has no events, or owes most of its score to attributes."""
    items, scores = picked.top
    if picked.from_attributes is None:
        return np.zeros(items.shape, bool)
    is_owed = scorer.fitted.has_no_events(items)
    if picked.from_attributes.size:
        height, depth = items.shape
        listed = Rows.of(np.arange(height + 1) * depth, items.ravel().clip(0), [], scorer.n_items)
        is_owed |= 2 * scores_at(Scores.of_rows(picked.from_attributes), listed).reshape(items.shape) > scores
    return is_owed
