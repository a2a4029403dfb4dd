"""The row's time as an export takes it, and what the export says about it."""

import json
from collections.abc import Mapping
from typing import Any

from emlr_kit.core.columns import Columns
from emlr_kit.core.dates.clock import TIME_SPELLING, Clock


def clock_of(columns: Columns) -> Clock | None:
    """The model's clock, if an export takes the time. A dated fit may have no use for it."""
    return columns.clock if columns.uses_time else None


def covered_years(columns: Columns) -> tuple[int, int] | None:
    """The first and last year whose clock changes and holidays the terms know, if they need any."""
    spans = [term.years for term in columns.terms if term.years]
    return (max(first for first, _ in spans), min(last for _, last in spans)) if spans else None


def seconds_note(clock: Clock) -> str:
    return "seconds since 1970, " + ("by the plant's wall clock" if clock.zone is None else "UTC")


def years_notes(columns: Columns) -> list[str]:
    """A sentence on the years that are covered, or none. It holds no text of the user's."""
    if (years := covered_years(columns)) is None:
        return []
    return [
        f"Clock changes and holidays cover {years[0]} to {years[1]}. "
        "Outside those years a row's status is out of range."
    ]


def notes_of(source: Any) -> Mapping[str, Any]:
    """An estimator's notes, or those of a stream's. A bare model has none."""
    return getattr(getattr(source, "batch", source), "notes_", {})


def time_metadata(columns: Columns, notes: Mapping[str, Any]) -> dict[str, str]:
    if (clock := clock_of(columns)) is None:
        return {}
    years = covered_years(columns)
    spelling = notes.get(TIME_SPELLING)
    return {
        "time": "required" if columns.needs_time else "optional",
        "clock": json.dumps(clock.fields(), ensure_ascii=False),
        **({} if years is None else {"years": json.dumps(years)}),
        **({} if spelling is None else {"time_in_files": json.dumps(spelling, ensure_ascii=False)}),
    }
