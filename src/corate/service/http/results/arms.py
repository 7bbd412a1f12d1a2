"""An experiment as it is posted, and what its arms do to a question."""

import json
from functools import lru_cache
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, Field, StrictBool, model_validator

from corate.recommender.request.conditions import read_conditions
from corate.recommender.request.options import Relation
from corate.service.http.schemas import ListBody, Placement, RequestModel, WhoBody
from corate.service.results.experiments import Metric

_MOST_ARMS = 10
_NOT_OPTIONS = (set(WhoBody.model_fields) - {"mode"}) | {"visitors", "placement", "offset"}
_ADDED = ("where", "cap", "boost", "exclude")  # to the question's own, which still hold
_ROUNDING = 1e-9

Question = TypeVar("Question", bound=BaseModel)
_Name = Annotated[str, Field(min_length=1, max_length=100, pattern=r"^\w([\w .+-]*[\w+])?$")]


class Arm(ListBody):
    """Options of a list, but none that says whom it is for."""

    relation: Relation = "alike"
    holdout: StrictBool = Field(default=False, description="Give an empty list.")
    share: float | None = Field(default=None, ge=0.001, lt=1, description="Of the users. By default, an equal one.")

    @model_validator(mode="after")
    def _only_options(self) -> Self:
        if misplaced := self.model_fields_set & _NOT_OPTIONS:
            raise ValueError(f"{min(misplaced)} belongs to a question, not to an arm")
        return self


class NewExperiment(RequestModel):
    name: _Name
    placement: Placement
    metric: Metric = Field(default="clicks", description="What is counted for each user.")
    arms: dict[_Name, Arm] = Field(min_length=2, max_length=_MOST_ARMS, description="The first is the control.")

    @model_validator(mode="after")
    def _whole_shares(self) -> Self:
        shares = [arm.share for arm in self.arms.values() if arm.share]
        left = 1 - sum(shares)
        if abs(left) > _ROUNDING if len(shares) == len(self.arms) else left < _ROUNDING:
            raise ValueError("the arms' shares must add up to 1, or leave something for the arms that have none")
        return self


@lru_cache(256)
def _options(posted: str) -> dict[str, Any]:
    arm = Arm.model_validate_json(posted)
    return {name: getattr(arm, name) for name in arm.model_fields_set}


def in_arm(asked: Question, arm: dict[str, Any]) -> Question:
    """Apply those of an arm's options that this kind of question has."""
    return with_options(asked, _options(json.dumps(arm))) if arm else asked


def with_options(asked: Question, given: dict[str, Any]) -> Question:
    fields = type(asked).model_fields
    options = {name: value for name, value in given.items() if name in fields}
    for name in options.keys() & _ADDED:
        options[name] = _as_list(getattr(asked, name), name) + _as_list(options[name], name)
    return asked.model_copy(update=options)


def _as_list(rules: Any, name: str) -> list[Any]:
    if not isinstance(rules, dict):
        return [rules] if isinstance(rules, str) else rules
    if name == "where":
        return list(map(str, read_conditions(rules)))
    return [f"{key}{'=' if name == 'cap' else ':'}{value}" for key, value in rules.items()]
