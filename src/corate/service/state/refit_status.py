"""How the latest refit stands."""

from typing import Literal

from pydantic import BaseModel, Field

from corate.service.state.lineage import Lineage
from corate.service.state.live import Live

State = Literal["idle", "running", "failed", "held"]


class Refit(BaseModel):
    state: State
    generation: int = Field(description="The request that the model in service answers.")
    requested: int = Field(description="The latest request.")
    error: str | None = Field(description="Why the latest request failed or was held back.")
    reason: str | None = Field(description="Why a new model is being held back.")
    previous: int | None = Field(description="The generation that a rollback would serve again.")


async def refit_status(live: Live) -> Refit:
    view = await live.current()
    requested, held = view.state.refit, live.versions.held()
    state: State = "idle" if requested <= view.generation else "running"
    if error := live.versions.failure(requested):
        state = "failed"
    elif held and held.generation >= requested:
        state, error = "held", held.reason
    kept = Lineage.noted_in(view.recommender).kept
    return Refit(
        state=state,
        generation=view.generation,
        requested=requested,
        error=error,
        reason=held.reason if held else None,
        previous=kept[0].generation if kept else None,
    )
