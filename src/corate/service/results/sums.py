"""Lists and what they earned, summed by day and placement as they are written. Reading results touches no list."""

from collections import defaultdict
from datetime import date, timedelta
from typing import Literal

from pydantic import BaseModel, Field

from corate.service.results.lists import day_of, now
from corate.service.results.tables import DAY, adding
from corate.service.state.database import Database, Session

MADE_UP = "made-up "  # begins the name of each placement whose traffic is simulated
MEASURES = ("lists", "clicks", "purchases", "returns", "revenue")
_EPOCH = date(1970, 1, 1)

By = Literal["placement", "day"]


class Result(BaseModel):
    day: date | None = Field(default=None, description="With `by=day`: when the lists were shown, in UTC.")
    placement: str
    lists: int
    clicks: int
    click_rate: float = Field(description="Clicks for each list.")
    purchases: int
    returns: int
    revenue: float = Field(description="Of the purchases, less what was returned.")
    made_up: bool = Field(description="Whether this is a demo's simulated traffic.")


class Sums:
    """What one transaction adds."""

    def __init__(self) -> None:
        self._added: dict[tuple[int, str], dict[str, float]] = defaultdict(lambda: dict.fromkeys(MEASURES, 0))

    def add(self, list_id: bytes, placement: str, measure: str, amount: float = 1) -> None:
        self._added[day_of(list_id), placement][measure] += amount

    def write(self, session: Session) -> None:
        rows = [(*key, *amounts.values()) for key, amounts in self._added.items()]
        on_conflict = adding("corate_sums", "day, placement", *MEASURES)
        session.insert("corate_sums", ("day", "placement", *MEASURES), rows, on_conflict)


def results(database: Database, by: By = "placement", days: int | None = None) -> list[Result]:
    """`days` keeps only so many of the latest, today included."""
    first_day = 0 if days is None else now() // DAY - days + 1
    keys = ["day", "placement"] if by == "day" else ["placement"]
    totals = ", ".join(f"sum({measure})" for measure in MEASURES)
    statement = f"SELECT {', '.join(keys)}, {totals} FROM corate_sums WHERE day >= ? GROUP BY {', '.join(keys)}"
    found = []
    for row in sorted(database.run(statement, first_day)):
        fields = dict(zip([*keys, *MEASURES], row, strict=True))
        if by == "day":
            fields["day"] = _EPOCH + timedelta(fields["day"])
        fields["click_rate"] = int(fields["clicks"]) / max(int(fields["lists"]), 1)
        fields["revenue"] = round(fields["revenue"], 6)  # a sum of binary fractions is not quite in cents
        fields["made_up"] = fields["placement"].startswith(MADE_UP)
        found.append(Result(**fields))
    return found
