"""What the write routes take and give."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictBool, StrictInt, StrictStr, model_validator

from corate.service.http.schemas import MOST_LISTED, Count, Id, RequestModel, Value

_LONGEST_NAME, _LONGEST_CELL, _MOST_COLUMNS = 100, 100_000, 200
_LONGEST_FACT, _MOST_FACTS = 1000, 50

_Single = StrictBool | StrictInt | Value | Annotated[StrictStr, Field(max_length=_LONGEST_CELL)]
_Cell = _Single | Annotated[list[_Single], Field(max_length=10_000)] | None


def _blank_as_none(value: Any) -> Any:
    return None if value == "" else value


_Optional = Annotated[Id | None, BeforeValidator(_blank_as_none)]
_Name = Annotated[str, Field(min_length=1, max_length=_LONGEST_NAME)]
_Fact = StrictBool | StrictInt | Value | Annotated[StrictStr, Field(max_length=_LONGEST_FACT)] | None
_Context = Annotated[dict[_Name, _Fact], Field(max_length=_MOST_FACTS)]


def _with_plain_names(row: dict[str, Any], model: type[BaseModel]) -> dict[str, Any]:
    """Trim the names of a row's columns. The model's own may be in any letter case."""
    if not all(name.strip() and name.isprintable() and len(name) <= _LONGEST_NAME for name in row):
        raise ValueError(f"a column's name must be 1 to {_LONGEST_NAME} printable characters")
    own = {name: name.strip().casefold() for name in row if name.strip().casefold() in model.model_fields}
    return {own.get(name, name.strip()): value for name, value in row.items()}


class Rating(RequestModel):
    user: Id
    item: Id
    rating: Value | None = Field(default=None, description="Required where the data holds ratings; else one is added.")


class Event(RequestModel):
    user: Id
    item: Id
    event: _Optional = Field(default=None, description="Its kind, such as view, cart or purchase (the default).")
    count: Annotated[Value, Field(ge=0, le=1e9)] | None = Field(
        default=None, description="1 by default. Where the data holds durations, its duration."
    )
    time: datetime | None = Field(default=None, description="ISO 8601, or epoch seconds or milliseconds. Default: now.")
    basket: _Optional = Field(default=None, description="The order or visit that it belongs to.")
    id: _Optional = Field(default=None, description="An event whose id has been seen before is ignored.")
    list: _Optional = Field(default=None, description="The id of the list that it was shown in, or came from.")
    position: Annotated[StrictInt, Field(ge=1, le=1_000_000)] | None = Field(
        default=None, description="Its row in that list, from 1."
    )
    revenue: Annotated[Value, Field(ge=-1e15, le=1e15)] | None = Field(default=None, description="Of the whole row.")
    context: _Context | None = Field(default=None, description="Facts about the request, such as its device.")


class ItemChange(BaseModel):
    """Any other key is a column. One that is left out stays as it was."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, _Cell] = Field(init=False)

    item: Id
    title: Annotated[StrictStr, Field(max_length=_LONGEST_CELL)] | StrictInt | None = None
    available: StrictBool | None = Field(default=None, description="False takes the item out of every list.")

    @model_validator(mode="before")
    @classmethod
    def _checked_names(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        if len(given) > _MOST_COLUMNS:
            raise ValueError(f"an item can have at most {_MOST_COLUMNS} columns")
        given = _with_plain_names(given, cls)
        for name, value in given.items():
            if isinstance(value, dict):
                raise ValueError(f"{name!r} must be text, a number, true or false, a list of those, or null")
        return given


class UserChange(BaseModel):
    """Any other key is a fact. One that is left out stays as it was, and null clears it."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, _Fact] = Field(init=False)

    user: Id
    same_as: _Optional = Field(default=None, description="A visit or another user, to be folded into this one.")

    @model_validator(mode="before")
    @classmethod
    def _checked_names(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        if len(given) > _MOST_FACTS:
            raise ValueError(f"a user can have at most {_MOST_FACTS} facts")
        for name, value in given.items():
            if isinstance(value, dict | list):
                raise ValueError(f"{name[:_LONGEST_NAME]!r} must be text, a number, true or false, or null")
        return _with_plain_names(given, cls)


class EventsQuery(RequestModel):
    user: Id
    n: Count = MOST_LISTED
    offset: int = Field(default=0, ge=0, le=2**31)


class PostedEvent(BaseModel):
    user: str
    item: str
    event: str = Field(description="As it was posted, or else purchase.")
    count: float
    time: datetime
    basket: str | None
    list: str | None
    position: int | None
    revenue: float | None
    context: dict[str, str | None] | None


class DeleteQuery(RequestModel):
    user: Id
    item: Id | None = Field(default=None, description="Without it, the user is erased.")


class RefitRequest(RequestModel):
    force: StrictBool = Field(default=False, description="Serve the new model even if it would be held back.")


class QualityQuery(RequestModel):
    by: Literal["model", "day"] = "model"


class Stored(BaseModel):
    stored: int
    new_items: int = Field(description="Items among them that the model did not know before.")


class StoredEvents(Stored):
    ignored: int = Field(description="Events whose id had been seen, or whose kind is one to ignore.")


class StoredItems(BaseModel):
    stored: int
    new_items: int = Field(description="Items among them that were not known before.")


class StoredUsers(BaseModel):
    stored: int
    folded: int = Field(description="Visits among them that had not been folded before.")


class Deleted(BaseModel):
    user: str
    item: str | None
