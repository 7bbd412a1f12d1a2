"""A request's fields in the library's terms."""

from typing import Any

from pydantic import BaseModel

from corate.arrays import Mask
from corate.data.interactions import Moment
from corate.errors import CorateError
from corate.recommender import History, Pipeline, Query
from corate.recommender.request.moment import read_moment
from corate.service.http.schemas import ExplainBody, ExplainQuery, Filters, ListRequest, Step, Who, WhoBody

_RULES = ("where", "cap", "boost", "weigh", "slot", "context")


def rules(given: Any) -> Any:
    """Leave out the blank ones, which a form sends for a field that was not filled in."""
    return ([rule for rule in given if rule.strip()] if isinstance(given, list) else given) or None


def options(asked: BaseModel) -> dict[str, Any]:
    """Return the fields that were given and are options of a query, as Python's keywords."""
    given = {name: getattr(asked, name) for name in asked.model_fields_set if name in Query._fields}
    for name in given.keys() & _RULES:
        given[name] = rules(given[name])
    return given


def query(asked: ListRequest) -> Query:
    return Query.of(**options(asked), predicted=True)


def items(pipeline: Pipeline, given: list[str]) -> list[str]:
    """Read "1,2" as two items, unless it is itself an id, or a title with a part that is no id."""
    found = []
    for text in given:
        if "," in text and pipeline.items.find(text) < 0:
            known = [pipeline.items.find(part) >= 0 for part in text.split(",")]
            if all(known) or (any(known) and pipeline.catalog.find(text) < 0):
                found += [part for part in text.split(",") if part.strip()]
                continue
        if text.strip():
            found.append(text)
    return found


def excluded(asked: Filters) -> list[str]:
    """Return the exclusions that hold for everyone."""
    return [] if isinstance(asked.exclude, dict) else asked.exclude


def filters(pipeline: Pipeline, asked: Filters) -> dict[str, Any]:
    only = None if asked.only is None else items(pipeline, asked.only)
    return {"exclude": items(pipeline, excluded(asked)) or None, "only": only, "where": rules(asked.where)}


def allowed(pipeline: Pipeline, asked: Filters) -> Mask | None:
    given = filters(pipeline, asked)
    return pipeline.catalog.allowed(given["exclude"], given["only"])


def moment(pipeline: Pipeline, asked: Who) -> Moment:
    return pipeline.times.moment(read_moment(asked.time))


def person(pipeline: Pipeline, asked: Who, stored: History | None) -> History:
    """Join a user's stored history with what the request says. Items that the model does not know are skipped."""
    rated: Any = None
    history: Any
    if isinstance(asked, WhoBody):
        rated, cart = asked.rated, asked.cart
        history = asked.history and [_row(step) for step in asked.history]
    else:
        history, cart = (given and items(pipeline, given) for given in (asked.history, asked.cart))
    if stored is not None and rated is not None:
        raise CorateError("Give either user, or a visitor's ratings as rated.")
    if rated is None and history is None and cart is None:
        if stored is not None:
            return stored
        if asked.mode != "trending" and not asked.context and isinstance(asked, ExplainQuery | ExplainBody):
            raise CorateError("Say who this is for: give user, history, cart, or a visitor's ratings as rated.")
        rated = []
    return pipeline.people.visit(stored, rated, history, cart, moment(pipeline, asked))


def _row(step: str | Step) -> Any:
    return step if isinstance(step, str) else step.model_dump(exclude_none=True)
