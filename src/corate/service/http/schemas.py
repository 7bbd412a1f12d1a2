"""What the API takes. These classes check requests, and with those in responses.py make the OpenAPI description."""

from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StrictBool, model_validator

from corate.data.interactions import Mode
from corate.errors import unknown
from corate.recommender.request.options import Relation

MOST_BYTES = 1 << 20
MOST_ROWS = 10_000
MOST_LISTED = 1000
MOST_SKIPPED = 10_000
LONGEST_ID = 256
MOST_RULES = 20
MOST_FACTS = 100


def _as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _trimmed(text: str) -> str:
    if not text.strip() or "\0" in text:
        raise ValueError("an id cannot be blank or hold a NUL")
    return text.strip()


def _none_if_blank(text: str) -> str | None:
    """A form sends a blank for a field that was not filled in."""
    return text.strip() or None


Id = Annotated[
    str,
    Field(min_length=1, max_length=LONGEST_ID),
    AfterValidator(_trimmed),
    BeforeValidator(_as_text, json_schema_input_type=Annotated[str, Field(min_length=1, max_length=LONGEST_ID)] | int),
]
_Text = Annotated[str, Field(max_length=4096)]
Text = Annotated[_Text, BeforeValidator(_as_text, json_schema_input_type=_Text | int)]
Placement = Annotated[
    str,
    Field(min_length=1, max_length=100, description="Where the site shows the list, which is then recorded as shown."),
    AfterValidator(_trimmed),
]
Value = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=1, le=MOST_LISTED, description="How many to list.")]
Offset = Annotated[int, Field(ge=0, le=MOST_SKIPPED, description="How many rows to skip.")]
_Items = Annotated[list[Text], Field(max_length=MOST_ROWS)]
_Rules = Annotated[list[Text], Field(max_length=MOST_RULES)]
_Facts = Annotated[list[Text], Field(max_length=MOST_FACTS)]
_FactValues = Annotated[dict[_Text, Text | Value | StrictBool | None], Field(max_length=MOST_FACTS)]
_CONTEXT = "Facts about this request, such as device=phone. Those that the model does not know change nothing."
_WHERE = "Conditions that must all hold, such as price<=5, brand!=Acme or genres=Comedy|Drama."
_CAP = "At most so many rows with one value of a column, such as category=2."
_BOOST = "A condition and how much to favour it, such as brand=Acme:1.5."
_WEIGH = "A column of numbers that multiplies the scores, with any power: price or margin:0.5."
_SLOT = "A row for the best item that meets a condition, such as 3:sponsored=yes."
_HISTORY = "Recent items, oldest first. With `user`, they follow the stored history."
_RANK_MODE = "Where the data has no order, the default is for-you."
_CART = "The open basket, to be completed."
Rated = (
    Annotated[dict[Id, Value | None], Field(max_length=MOST_ROWS, description="A visitor's ratings; null is a like.")]
    | Annotated[list[Id], Field(max_length=MOST_ROWS, description="The items that a visitor likes.")]
)


@cache
def _field_names(model: type[BaseModel]) -> dict[str, Any]:
    return model.model_fields  # asking Pydantic each time would cost as much as the check


class RequestModel(BaseModel):
    # A mistyped `item` must not turn the deletion of a rating into that of a user.
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _offer_nearest_name(cls, given: Any) -> Any:
        fields = _field_names(cls)
        for name in given if isinstance(given, dict) else ():
            if name not in fields:
                raise ValueError(str(unknown("parameter", name[:60], fields)).removesuffix("."))
        return given


class Step(RequestModel):
    """One event in a history that comes with a question."""

    item: Id
    rating: Value | None = None
    count: Value | None = None
    event: Text | None = Field(default=None, description="Its kind, such as view or purchase.")
    time: Value | Annotated[str, Field(max_length=64)] | None = Field(
        default=None, description="Seconds since 1970, or ISO 8601."
    )
    basket: Id | None = None


class VisitorsStep(Step):
    user: Id


class _Question(RequestModel):
    time: Annotated[str, Field(max_length=64), AfterValidator(_none_if_blank)] | Value | None = Field(
        default=None,
        description="The moment of the question: ISO 8601, a number on the log's clock, or `last` for each "
        "history's own last event. The default is the present.",
    )
    context: _Facts = Field(default_factory=list, description=_CONTEXT)


class WhoQuery(_Question):
    """Whom a question is for."""

    user: Id | None = None
    history: _Items | None = Field(default=None, description=_HISTORY)
    cart: _Items | None = Field(default=None, description=_CART)
    mode: Mode = "for-you"


class WhoBody(_Question):
    context: _Facts | Text | _FactValues = Field(default_factory=list, description=_CONTEXT)  # type: ignore[assignment]
    user: Id | None = None
    rated: Rated | None = None
    history: Annotated[list[Id | Step], Field(max_length=10 * MOST_ROWS)] | None = Field(
        default=None, description=_HISTORY
    )
    cart: Annotated[list[Id], Field(max_length=MOST_ROWS)] | None = Field(default=None, description=_CART)
    mode: Mode = "for-you"


class Filters(RequestModel):
    exclude: _Items = Field(default_factory=list, description="Items to leave out.")
    only: Annotated[list[Text], Field(max_length=10 * MOST_ROWS)] | None = Field(
        default=None, description="List only these items."
    )
    where: _Rules = Field(default_factory=list, description=_WHERE)


class _Ranking(Filters):
    n: Count = 10
    offset: Offset = 0
    cap: _Rules = Field(default_factory=list, description=_CAP)
    boost: _Rules = Field(default_factory=list, description=_BOOST)
    weigh: _Rules = Field(default_factory=list, description=_WEIGH)
    diversity: float = Field(default=0, ge=0, le=1)
    placement: Placement | None = None


class _Listing(_Ranking):
    slot: _Rules = Field(default_factory=list, description=_SLOT)
    why: bool = Field(default=False, description="Add the column `because`, with its kind and items.")
    include_seen: bool = Field(default=False, description="Allow the user's own items.")
    explore: float = Field(
        default=1, ge=0, le=1, description="With a placement, how much to try new items. 0 is never."
    )


class ListQuery(_Listing, WhoQuery):
    pass


_Cell = Text | Value | StrictBool
_Values = _Cell | Annotated[list[_Cell], Field(max_length=MOST_LISTED)]
_Caps = Annotated[dict[str, int], Field(max_length=MOST_RULES)]
_Factors = Annotated[dict[str, Value], Field(max_length=MOST_RULES)]
_Slots = Annotated[dict[str, Text], Field(max_length=MOST_RULES)]


class ListBody(_Listing, WhoBody):
    visitors: Annotated[list[VisitorsStep], Field(max_length=MOST_ROWS)] | None = Field(
        default=None, description="Several visitors' histories, for a list each."
    )
    where: _Rules | Text | Annotated[dict[str, _Values], Field(max_length=MOST_RULES)] = Field(  # type: ignore[assignment]
        default_factory=list, description=_WHERE
    )
    cap: _Rules | Text | _Caps = Field(default_factory=list, description=_CAP)  # type: ignore[assignment]
    boost: _Rules | Text | _Factors = Field(default_factory=list, description=_BOOST)  # type: ignore[assignment]
    weigh: _Rules | Text | _Factors = Field(default_factory=list, description=_WEIGH)  # type: ignore[assignment]
    slot: _Rules | Text | _Slots = Field(default_factory=list, description=_SLOT)  # type: ignore[assignment]
    exclude: _Items | Annotated[dict[Id, _Items], Field(max_length=MOST_ROWS)] = Field(  # type: ignore[assignment]
        default_factory=list, description="Items to leave out, or for each user the items to leave out."
    )

    @model_validator(mode="after")
    def _one_users_exclusions(self) -> Self:
        if isinstance(self.exclude, dict) and self.visitors is None:
            self.exclude = self.exclude.get(self.user or "", [])
        return self


ListRequest = ListQuery | ListBody
Who = WhoQuery | WhoBody


class RankQuery(WhoQuery):
    placement: Placement | None = None
    item: _Items = Field(default_factory=list, description="A candidate.")
    items: _Items = Field(default_factory=list, description="The same as `item`.")
    mode: Mode = Field(default="next", description=_RANK_MODE)
    weigh: _Rules = Field(default_factory=list, description=_WEIGH)
    boost: _Rules = Field(default_factory=list, description=_BOOST)


class RankBody(WhoBody):
    placement: Placement | None = None
    items: Annotated[list[Id], Field(max_length=MOST_ROWS, description="The candidates.")]
    mode: Mode = Field(default="next", description=_RANK_MODE)
    weigh: _Rules | Text | _Factors = Field(default_factory=list, description=_WEIGH)
    boost: _Rules | Text | _Factors = Field(default_factory=list, description=_BOOST)


class PairQuery(_Question):
    user: Id
    item: Id


class ExplainQuery(WhoQuery):
    item: Id


class ExplainBody(WhoBody):
    item: Id


class SimilarQuery(_Ranking, _Question):
    item: Id | None = None
    user: Id | None = Field(default=None, description="Alone, list similar users. With `item`, leave out their items.")
    relation: Relation = "alike"


class AudienceQuery(_Question):
    item: Id
    n: Count = 10
    offset: Offset = 0
    mode: Mode = "for-you"
    include_seen: bool = Field(default=False, description="Allow the users who have the item.")


class ItemsQuery(Filters):
    q: str = Field(default="", max_length=LONGEST_ID, description="What to search for. Blank lists the best known.")
    item: list[Id] = Field(
        default_factory=list, max_length=MOST_LISTED, description="Describe these items, in place of a search."
    )
    n: Count = 20
    offset: int = Field(default=0, ge=0, le=2**31)


class HistoryQuery(RequestModel):
    user: Id
    q: str = Field(default="", max_length=LONGEST_ID, description="Only the items that match this search.")
    item: Id | None = Field(default=None, description="Only this item.")
    order: Literal["value", "count", "time"] = Field(
        default="value", description="What comes first: the highest value, the most often taken, or the latest."
    )
    n: Count = MOST_LISTED
    offset: int = Field(default=0, ge=0, le=2**31)
