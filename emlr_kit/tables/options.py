"""How to read a data file."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class ReadOptions:
    """None means that the file is to show it."""

    na: tuple[str, ...] = ()
    sheet: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    since: datetime | None = None  # keep only the rows from this time on
    before: datetime | None = None
