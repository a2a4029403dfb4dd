"""Random models whose terms read the time, and a log that crosses the clock's hard places."""

from dataclasses import replace
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from emlr_kit.core.dates.calendar import Calendar
from emlr_kit.core.dates.clock import Clock
from emlr_kit.core.dates.zones import Zone, start_of
from emlr_kit.core.terms.calendar import calendar_terms
from emlr_kit.core.terms.lags import DatedLag
from tests.export.models import with_checks
from tests.random_models import random_model
from tests.toy_terms import Echo, Tariff

BERLIN = Zone.of(ZoneInfo("Europe/Berlin"), (2020, 2050))
NAME = 'when "it" was'
ZONED, UNZONED = (Clock(NAME, False, zone, 60.0) for zone in (BERLIN, None))
LAGS = DatedLag("x0", 0, 30.0, -3, 3, 60.0), DatedLag("x1", 12.5, 6.0, -3, 3, 60.0)


def tariffs(zone):
    return [Tariff(zone, tuple(np.linspace(-1, 1, count))) for count in (24, 7, 1)]


def whole_calendar(clock, holidays):
    rng = np.random.default_rng(0)
    calendar = Calendar.of(clock, np.array([start_of(2025) + 1e6]), holidays)
    tables = {"profile": rng.normal(size=(8, 48)), "season": rng.normal(size=12)}
    return calendar_terms(calendar, weekday=True, hour=True, **tables)


# Each model's clock and terms. The toy kinds use every operation that a formula has.
CASES = {
    "toy calendar": (ZONED, tariffs(BERLIN)),
    "toy lags": (ZONED, [Echo("x0", 1), Echo("x1", 5), Echo("x0", 3)]),
    "lags": (ZONED, LAGS),
    "both": (UNZONED, [*LAGS, *whole_calendar(UNZONED, "DE")]),
    "calendar": (ZONED, whole_calendar(ZONED, "DE")),
    "wall clock": (UNZONED, whole_calendar(UNZONED, None)),
}
WITHOUT_MEMORY = [name for name, (_, terms) in CASES.items() if not terms[0].memory_size]


def dated_model(name):
    model = model_with(*CASES[name])
    return with_checks(model, 0) if name in ("lags", "wall clock") else model


def model_with(clock, terms, leaves=25):
    """It has no guard, which could hide a wrong term. Only a flag of the years is out of range."""
    model = random_model(3, leaves=leaves, numeric=2 + len(terms), categorical=1)
    inputs = model.columns.inputs[:2]
    names = (*model.columns.categories, *inputs)
    columns = replace(model.columns, names=names, inputs=inputs, terms=tuple(terms), clock=clock)
    limits = np.outer([-1, 1], [4, 4, *(0 if term.years else 30 for term in terms)])
    return replace(
        model,
        columns=columns,
        guarded=False,
        input_limits=limits.astype(float),
        slope_signs=model.slope_signs[:2],
        term_memory=columns.empty_memory(),
    )


def log_around_clock_changes(model, zoned):
    """Rows over a holiday and both clock changes, with the time as text: zoned, or naive."""
    starts = "2025-03-29 23:00", "2025-10-25 23:00", "2025-12-24 22:00"
    spells = [
        pd.date_range(start, periods=40, freq="10min", tz="Europe/Berlin") for start in starts
    ]
    times = spells[0].append(spells[1:])
    rng = np.random.default_rng(0)
    columns = model.columns
    low, high = model.input_limits[:, : len(columns.inputs)]
    table = pd.DataFrame(rng.uniform(low, high, (len(times), len(low))), columns=columns.inputs)
    table = table.assign(**{name: labels[-1] for name, labels in columns.categories.items()})
    texts = [time.isoformat() for time in times] if zoned else times.strftime("%Y-%m-%d %H:%M")
    table.insert(0, columns.clock.name, texts)
    table.iloc[7, 0] = None
    return table
