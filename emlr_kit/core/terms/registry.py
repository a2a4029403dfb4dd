"""The kinds of term. The fit asks each for its terms, and a saved file names one by its `kind`."""

from emlr_kit.core.terms import calendar, lags, segments
from emlr_kit.core.terms.protocol import Term

KINDS: list[type[Term]] = [
    lags.Lag,
    calendar.Weekday,
    calendar.Hour,
    calendar.Profile,
    calendar.Season,
    calendar.OutsideYears,
    segments.Segment,
]
