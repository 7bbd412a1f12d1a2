"""Answer requests for lists with the recommender's batch call, and write its rows as JSON."""

import json
from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from corate.arrays import Mask
from corate.errors import CorateError
from corate.recommender import History, Pipeline, Query, RankedList, Recommender, Request
from corate.recommender.ranking.ranked import SOURCES
from corate.recommender.request.request import item_rows
from corate.service.http import asking
from corate.service.http.answers import Answer, notes
from corate.service.http.schemas import ListBody, ListRequest
from corate.service.state.overlay import View

_REMEMBERED_NAMES = 1 << 16
_MOST_FOR_VISITORS = 100_000  # rows


class _Asker(NamedTuple):
    """What sets one list apart from those that are made with it."""

    user: str | None
    history: History
    excluded: Sequence[int]


class _Writer:
    """Writes the columns of `Recommender.recommend`. For ten rows, a data frame would cost more than the model does."""

    def __init__(self, recommender: Recommender) -> None:
        items = recommender.items

        @lru_cache(_REMEMBERED_NAMES)
        def id_of(item: int) -> str:
            return json.dumps(items.id_text(item) if item >= 0 else None)

        @lru_cache(_REMEMBERED_NAMES)
        def name_of(item: int) -> str:
            return id_of(item) if items.titles is None else f'{id_of(item)},"title":{json.dumps(items.title(item))}'

        self._id_of, self._name_of = id_of, name_of

    def objects(self, users: list[str | None], lists: RankedList) -> list[str]:
        """Return each list's objects, between commas."""
        names = list(map(json.dumps, users))
        columns = {
            '"user":%s': [names[row] for row in lists.rows.tolist()],
            '"rank":%d': lists.ranks.tolist(),
            '"item":%s': map(self._name_of, lists.items.tolist()),
            '"score":%.7g': lists.scores.tolist(),
        }
        if lists.predicted is not None:
            columns['"predicted":%.7g'] = lists.predicted.tolist()
        columns['"source":"%s"'] = [SOURCES[source] for source in lists.sources.tolist()]
        if (reasons := lists.reasons) is not None:
            columns['"because":%s'] = map(json.dumps, reasons.texts)
            columns['"because_kind":%s'] = map(json.dumps, reasons.kinds)
            columns['"because_item":%s'] = map(self._id_of, reasons.items[:, 0].tolist())
            columns['"because_item2":%s'] = map(self._id_of, reasons.items[:, 1].tolist())
        template = "{" + ",".join(columns) + "}"
        rows = [template % values for values in zip(*columns.values(), strict=True)]
        return [",".join(rows[start:stop]) for start, stop in pairwise(lists.bounds().tolist())]


def _written(view: View, query: Query, wanted: Sequence[_Asker], allowed: Mask | None) -> list[str]:
    """Make lists in one call for each form of history."""
    pipeline, written = view.pipeline, [""] * len(wanted)
    alike: dict[Hashable, list[int]] = defaultdict(list)
    for place, each in enumerate(wanted):
        alike[each.history.form].append(place)
    for places in alike.values():
        users, histories, excluded = zip(*(wanted[place] for place in places), strict=True)
        request = Request(pipeline.histories.profiles(histories), query, allowed, item_rows(excluded, pipeline.n_items))
        lists = pipeline.ranked(request, as_if_alone=True)
        for place, objects in zip(places, view.cached(_Writer).objects(list(users), lists), strict=True):
            written[place] = objects
    return written


def _numbers(pipeline: Pipeline, given: list[str]) -> Sequence[int]:
    return pipeline.catalog.find_all(asking.items(pipeline, given)).tolist() if given else ()


def _allowed(pipeline: Pipeline, only: list[str] | None) -> Mask | None:
    return None if only is None else pipeline.catalog.allowed(only=asking.items(pipeline, only))


def _why_empty(pipeline: Pipeline, query: Query, history: History, asked: ListRequest) -> str:
    return pipeline.why_empty(Request(pipeline.histories.profiles([history]), query, asking.allowed(pipeline, asked)))


def _answers(view: View, query: Query, requests: list[ListRequest], stored: dict[str, History]) -> list[Answer]:
    pipeline, wanted = view.pipeline, []
    for asked in requests:
        history = asking.person(pipeline, asked, None if asked.user is None else stored[asked.user])
        wanted.append(_Asker(asked.user, history, _numbers(pipeline, asking.excluded(asked))))
    written = _written(view, query, wanted, _allowed(pipeline, requests[0].only))
    answers = []
    for asked, each, objects in zip(requests, wanted, written, strict=True):
        empty = "" if objects else _why_empty(pipeline, query, each.history, asked)
        answers.append(Answer(f"[{objects}]".encode(), notes(empty, each.history.skipped)))
    return answers


def answer_all(
    view: View, query: Query, requests: list[ListRequest], stored: dict[str, History]
) -> Sequence[Answer | Exception]:
    """Answer requests that share a query and an allow list. `stored` holds their users' histories."""
    try:
        return _answers(view, query, requests, stored)
    except Exception as error:
        if len(requests) == 1:
            return [error]
    # Halving finds whose mistake it was, and the others still get their lists.
    half = len(requests) // 2
    return [*answer_all(view, query, requests[:half], stored), *answer_all(view, query, requests[half:], stored)]


def for_visitors(view: View, asked: ListBody) -> Answer:
    """List for each user of a table of histories."""
    pipeline, query = view.pipeline, asking.query(asked)
    if any(given is not None for given in (asked.user, asked.rated, asked.history, asked.cart)):
        raise CorateError("visitors holds everyone's history, so it cannot go with user, rated, history or cart.")
    steps = defaultdict(list)
    for step in asked.visitors or ():
        steps[step.user].append(step.model_dump(exclude_none=True))
    if len(steps) * (asked.offset + asked.n) > _MOST_FOR_VISITORS:
        raise CorateError(f"These visitors' lists would have over {_MOST_FOR_VISITORS:,} rows. Send them in parts.")
    for_each = asked.exclude if isinstance(asked.exclude, dict) else {}
    for_all = () if isinstance(asked.exclude, dict) else _numbers(pipeline, asked.exclude)
    moment = asking.moment(pipeline, asked)
    histories = {user: pipeline.people.visit(history=rows, moment=moment) for user, rows in steps.items()}
    wanted = [
        _Asker(user, history, for_all or _numbers(pipeline, for_each.get(user, [])))
        for user, history in histories.items()
    ]
    objects = ",".join(filter(None, _written(view, query, wanted, _allowed(pipeline, asked.only))))
    empty = _why_empty(pipeline, query, wanted[0].history, asked) if wanted and not objects else ""
    return Answer(f"[{objects}]".encode(), notes(empty, [item for each in wanted for item in each.history.skipped]))
