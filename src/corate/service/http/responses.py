"""What the API gives, for its OpenAPI description."""

from typing import Literal

from pydantic import BaseModel, Field

from corate.data.interactions import Mode
from corate.recommender.request.options import Relation

EMPTY_REASON, SKIPPED, TOTAL = "Corate-Empty-Reason", "Corate-Skipped-Items", "X-Total-Count"
SEARCHED_FOR = "Corate-Searched-For"
LIST, ARM = "Corate-List", "Corate-Arm"
HEADERS = {
    LIST: "With a placement, the id of the list. An empty one has none.",
    ARM: "Under an experiment, the user's arm, percent-encoded.",
    EMPTY_REASON: "Why the list is empty. Characters outside ASCII, and %, are percent-encoded.",
    SKIPPED: "The first unknown items of `rated`, `history` or `cart`, each percent-encoded, between commas.",
    SEARCHED_FOR: "The words that were searched for, percent-encoded, if nothing matched `q` as typed.",
    TOTAL: "How many rows there are on all pages together.",
}


class _Recorded(BaseModel):
    list: str | None = Field(default=None, description="With a placement, the id of the list.")
    arm: str | None = Field(default=None, description="Under an experiment, the user's arm.")


class Recommendation(_Recorded):
    user: str | None
    rank: int
    item: str
    title: str | None = None
    score: float
    predicted: float | None = None
    source: str
    because: str | None = None
    because_kind: str | None = None
    because_item: str | None = Field(default=None, description="The first item that the reason names.")
    because_item2: str | None = None


class OnPage(Recommendation):
    row: int = Field(description="Which of the page's lists it is in, from 1.")


class Ranked(_Recorded):
    rank: int
    item: str
    title: str | None = None
    score: float | None = Field(description="Null for an unknown item.")
    source: str


class Prospect(BaseModel):
    rank: int
    user: str
    score: float


class Prediction(BaseModel):
    user: str
    item: str
    predicted: float
    source: str


class Similar(_Recorded):
    rank: int
    item: str | None = None
    user: str | None = None
    title: str | None = None
    similarity: float
    source: str | None = None


class Term(BaseModel):
    kind: Literal["item", "user", "offset"]
    id: str | None
    title: str | None = None
    contribution: float


class Item(BaseModel):
    item: str
    title: str | None = None
    users: int | None = Field(default=None, description="Left out if the model holds no histories.")
    available: bool | None = Field(default=None, description="Left out while every item is available.")
    facts: dict[str, str | None] | None = Field(default=None, description="The other columns of the items file.")


class Entry(BaseModel):
    user: str
    item: str
    title: str | None = None
    rating: float | None = Field(description="With kinds of event, 0.5 is only interest and -1 is against the item.")
    count: int | None = Field(default=None, description="How many times it was taken. Left out for ratings.")
    last_time: str | None = Field(default=None, description="Of its last event, if the log has dates. ISO 8601.")


class Info(BaseModel):
    model: str
    kind: Literal["ratings", "counts", "events"]
    ratings: int | None = Field(description="Pairs of a user and an item. Null if the model holds no histories.")
    events: int | None = Field(description="Rows of the log, repeats included.")
    users: int | None
    items: int = Field(description="Items in the log that the model was fitted on.")
    listable_items: int = Field(description="Items that a list can hold, posted and unavailable ones included.")
    unavailable_items: int
    revision: str = Field(description="It changes with the model, and whenever items are posted.")
    low: float
    high: float
    whole_ratings: bool = Field(description="Whether the log's values are whole numbers.")
    baskets: bool
    event_kinds: list[str] = Field(description="The kinds of event in the log, if it names them.")
    modes: list[Mode] = Field(description="The modes that the data supports.")
    relations: list[Relation] = Field(description="The relations that `similar` can take.")
    columns: list[str] = Field(description="The item columns that `where`, `cap` and `boost` can name.")
    filters: dict[str, list[str]] = Field(description="The values of item columns that have few.")
    some_users: list[str]


class Health(BaseModel):
    status: Literal["ok"]
    generation: int


class Problem(BaseModel):
    error: str
