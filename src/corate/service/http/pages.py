"""A page of several lists with no item twice. Each is an ordinary question, so each can have a placement."""

import asyncio
from typing import Annotated, Any, Self

from pydantic import Field, model_validator
from pydantic_core import from_json, to_json

from corate.errors import CorateError
from corate.recommender import History
from corate.recommender.answers.page import MOST_PAGE_ROWS, check_row
from corate.recommender.request.options import Relation
from corate.service.http import answers, asking, lists
from corate.service.http.answers import Answer
from corate.service.http.responses import SKIPPED
from corate.service.http.results.arms import with_options
from corate.service.http.results.placements import Placements
from corate.service.http.schemas import Id, ListBody
from corate.service.state.overlay import View


def _given(asked: ListBody) -> dict[str, Any]:
    return {name: getattr(asked, name) for name in asked.model_fields_set}


class _ForOnePerson(ListBody):
    @model_validator(mode="after")
    def _no_visitors(self) -> Self:
        if self.visitors is not None:
            raise ValueError("a page is for one person, so it cannot have visitors")
        return self


class PageRow(_ForOnePerson):
    """One list of a page. Its `where`, `cap`, `boost` and `exclude` add to the page's; other fields replace them."""

    similar: Id | None = Field(default=None, description="List the items that are related to this one.")
    relation: Relation = "alike"


class PageBody(_ForOnePerson):
    rows: Annotated[list[PageRow], Field(min_length=1, max_length=MOST_PAGE_ROWS)]


def _listed(view: View, stored: History | None, asked: ListBody) -> Answer:
    histories = {} if asked.user is None or stored is None else {asked.user: stored}
    [answer] = lists.answer_all(view, asking.query(asked), [asked], histories)
    if isinstance(answer, Exception):
        raise answer
    return answer


def _related(view: View, stored: History | None, asked: PageRow) -> Answer:
    answers.known(view.pipeline, asked.similar or "")
    person = asking.person(view.pipeline, asked, stored)
    options = asking.options(asked) | asking.filters(view.pipeline, asked)
    row = {"similar": asked.similar, "relation": asked.relation, "offset": options.pop("offset", 0)}
    found = view.recommender.page([row], person, **options)
    return Answer(answers.as_json(found.drop("row")), answers.notes(skipped=person.skipped))


def _questions(asked: PageBody) -> list[ListBody]:
    shared = {name: value for name, value in _given(asked).items() if name != "rows"}
    questions = []
    for number, row in enumerate(asked.rows, 1):
        own = _given(row)
        check_row(number, {name: own[name] for name in own.keys() - {"placement", "explore"}})
        kind = ListBody if row.similar is None else PageRow
        questions.append(with_options(kind.model_construct(**shared), own))
    return questions


async def page(view: View, stored: History | None, asked: PageBody, placements: Placements) -> Answer:
    """Every list comes from one model and one reading of the user's history."""

    async def make(question: ListBody) -> Answer:
        answer: Any = _related if isinstance(question, PageRow) else _listed
        return await asyncio.to_thread(answer, view, stored, question)

    taken = [row.similar for row in asked.rows if row.similar is not None]
    found, headers = [], {}
    for number, question in enumerate(_questions(asked), 1):
        try:
            answer = await placements.answer(with_options(question, {"exclude": taken}), make)
        except CorateError as error:
            raise CorateError(f"Row {number}: {error}") from None
        rows = from_json(answer.body)
        taken += [row["item"] for row in rows]
        found += [{"row": number} | row for row in rows]
        if answer.headers and SKIPPED in answer.headers:
            headers[SKIPPED] = answer.headers[SKIPPED]
    return Answer(to_json(found), headers)
