"""Everything that the ranker knows of a candidate. A new signal is one file here, and one line in SIGNALS."""

from corate.models.auto.signals import (
    attributes,
    audience,
    basket_size,
    conversion,
    first_score,
    habits,
    history,
    links,
    mean_rating,
    popularity,
    predicted_rating,
    repeat_rate,
    returns,
    timeline,
    transitions,
    trend,
)
from corate.models.auto.signals.base import Signal

SIGNALS: tuple[type[Signal], ...] = (
    links.Links,
    first_score.FirstScore,
    history.History,
    habits.Habits,
    audience.Audience,
    popularity.Popularity,
    transitions.Transitions,
    timeline.Timeline,
    attributes.Attributes,
    predicted_rating.PredictedRating,
    mean_rating.MeanRating,
    conversion.Conversion,
    repeat_rate.RepeatRate,
    basket_size.BasketSize,
    returns.Returns,
    trend.Trend,
)
