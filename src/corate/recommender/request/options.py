"""The keywords of the Python questions. Each is declared here once, with its type, default and help.

A new option is a line here. If it changes lists, it is also a field of `Query`.
"""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from textwrap import fill
from typing import Annotated, Any, Literal, NamedTuple, ParamSpec, TypedDict, TypeVar, get_args, get_type_hints

from corate.data.interactions import Mode
from corate.errors import unknown
from corate.recommender.request.conditions import Boosts, Caps, Where
from corate.recommender.request.merchandising import Slots, Weights
from corate.recommender.request.moment import When

Relation = Literal["alike", "together", "after"]
RELATIONS: tuple[Relation, ...] = get_args(Relation)

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


class Help(NamedTuple):
    text: str
    default: Any = None


class _Occasion(TypedDict, total=False):
    time: Annotated[
        When | None,
        Help(
            "The moment of the question: a datetime, a date, ISO 8601 text, or a number on the log's clock. "
            '"last" answers each history as of its own last event. The default is the present, which is the latest '
            "event that is known."
        ),
    ]
    context: Annotated[
        Mapping[str, Any] | str | list[str] | None,
        Help(
            'Facts about this request, such as {"device": "phone"}. They stand in place of the user\'s own. '
            "A column or a value that the model does not know changes nothing."
        ),
    ]


class _Mode(_Occasion, total=False):
    mode: Annotated[
        Mode,
        Help(
            '"for-you" lists new items, "next" the very next event or basket, "again" the user\'s own items, '
            'and "trending" what is popular now.',
            "for-you",
        ),
    ]


class _History(TypedDict, total=False):
    rated: Annotated[Any, Help("A visitor's ratings with no order: {item: rating}, or the items that they liked.")]
    history: Annotated[
        Any,
        Help(
            "Recent items, oldest first, or dicts with `item` and any of `rating`, `event`, `time` and `basket`. "
            "Alone it is an anonymous visit; with `user` it follows their stored history. "
            "An event with no time happens at the moment of the question."
        ),
    ]


class _Visit(_History, total=False):
    cart: Annotated[Any, Help("The items of an open basket, to be completed; with or without `user`.")]


class _Visitors(TypedDict, total=False):
    visitors: Annotated[
        Any,
        Help("A table of histories in any form that `corate.read` takes, or {visitor: history}. Each gets a list."),
    ]


class _Seen(TypedDict, total=False):
    include_seen: Annotated[bool, Help("Whether to allow the items that the user already has.", False)]


class _Offset(TypedDict, total=False):
    offset: Annotated[int, Help("How many rows to skip, for a later page.", 0)]


class _Filters(TypedDict, total=False):
    exclude: Annotated[Any, Help("Items to leave out, by id or title.")]
    only: Annotated[Any, Help("The items that may be listed, by id or title.")]
    where: Annotated[
        Where | None,
        Help('A condition such as "price<=5" or "genres=Comedy|Drama", a list of those, or {column: values}.'),
    ]


class _Boost(TypedDict, total=False):
    boost: Annotated[
        Boosts | None,
        Help('"brand=Acme:1.5" multiplies the scores of the items that meet a condition. Or a list, or a dict.'),
    ]
    weigh: Annotated[
        Weights | None,
        Help('"price" multiplies the scores by a column of numbers, and "margin:0.5" by its power. Or a list.'),
    ]


class _Rules(_Filters, _Boost, total=False):
    cap: Annotated[
        Caps | None,
        Help('"category=2" allows at most two rows with one value of that column. Or a list of those, or a dict.'),
    ]
    diversity: Annotated[float, Help("From 0 to 1; makes lists less obvious and less alike.", 0.0)]


class ListOptions(_Mode, _Rules, _Seen, total=False):
    """What shapes a list, whoever it is for."""

    slot: Annotated[
        Slots | None,
        Help('"3:sponsored=yes" gives row 3 to the best item that meets a condition, if any does. Or a list.'),
    ]
    exclude_pairs: Annotated[
        Any,
        Help(
            "Items to leave out of one user's list: {user: items}, or a table or a file of users and items, "
            "such as the last lists. `exclude` takes such a dict or table too."
        ),
    ]
    why: Annotated[bool, Help("Whether to add the reasons.", False)]
    predicted: Annotated[bool, Help("Whether to add predicted ratings, where the data has ratings.", False)]


class BatchOptions(_Visitors, ListOptions, total=False):
    pass


class RecommendOptions(_Visit, BatchOptions, _Offset, total=False):
    users: Annotated[Any, Help("Several users' ids.")]


class PageOptions(_Visit, ListOptions, total=False):
    pass


class RankOptions(_Visit, _Occasion, _Boost, total=False):
    mode: Annotated[Mode | None, Help('As in `recommend`. The default is "next" where the data has order.')]


class ExplainOptions(_Visit, _Mode, _Seen, total=False):
    pass


class PredictOptions(_History, _Occasion, total=False):
    pass


class AudienceOptions(_Mode, _Seen, _Offset, total=False):
    exclude_users: Annotated[Any, Help("Users to leave out.")]


class SimilarAllOptions(_Rules, _Occasion, total=False):
    relation: Annotated[Relation, Help('"alike", "together" (in one basket) or "after".', "alike")]


class SimilarOptions(SimilarAllOptions, _Offset, total=False):
    pass


class SearchOptions(_Filters, _Offset, total=False):
    pass


def _parameters(options: type, defaults: Mapping[str, Any]) -> tuple[list[inspect.Parameter], str]:
    """Return the options as keyword parameters, and their help."""
    parameters, lines = [], []
    for name, hint in get_type_hints(options, include_extras=True).items():
        annotation, described = get_args(hint)
        default = defaults.get(name, described.default)
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
        )
        lines.append(fill(f"{name}: {described.text}", 100, initial_indent=" " * 4, subsequent_indent=" " * 8))
    return parameters, "\n".join(lines)


def takes(
    options: type, *, others_too: bool = False, **defaults: Any
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """Show a function's `**options` in its signature and its help, and refuse a misspelled one with advice.

    `defaults` are those in which this function differs. With `others_too`, it checks other keywords itself.
    """

    def decorate(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        signature = inspect.signature(function)
        *named, rest = signature.parameters.values()
        keywords, described = _parameters(options, defaults)
        known = dict.fromkeys(each.name for each in [*named, *keywords] if each.name != "self")

        @wraps(function)
        def checked(*arguments: Parameters.args, **given: Parameters.kwargs) -> Result:
            for name in given:
                if name not in known and not others_too:
                    raise unknown("option", name, known)
            for name, default in defaults.items():
                given.setdefault(name, default)
            return function(*arguments, **given)

        shown = [*named, *keywords, rest] if others_too else [*named, *keywords]
        checked.__signature__ = signature.replace(parameters=shown)  # type: ignore[attr-defined]
        checked.__doc__ = f"{inspect.getdoc(function)}\n\nKeywords:\n{described}"
        return checked

    return decorate
