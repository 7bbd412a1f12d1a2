"""How the latest refit stands."""

from typing import Literal

from pydantic import BaseModel, Field

from corate.service.state.live import Live


class Refit(BaseModel):
    state: Literal["idle", "running", "failed"]
    generation: int = Field(description="The request that the model in service answers.")
    requested: int = Field(description="The latest request.")
    error: str | None


async def refit_status(live: Live) -> Refit:
    view = await live.current()
    requested, generation = view.state.refit, view.generation
    if error := live.versions.failure(requested):
        return Refit(state="failed", generation=generation, requested=requested, error=error)
    state: Literal["idle", "running"] = "idle" if requested <= generation else "running"
    return Refit(state=state, generation=generation, requested=requested, error=None)
