"""The categories that training did not have, and the share of recent rows that each takes."""

import math

from emlr_kit.storage import Document, Section
from emlr_kit.stream.health.monitor import TRAFFIC_ROWS

_MOST_KEPT = 100  # then the rarest makes room, so that a column of identifiers cannot fill memory
_LONGEST_LABEL = 200  # characters
_LEAST_COUNT = 10  # fewer sightings are a typing error or a trial


class NewCategories:
    def __init__(self) -> None:
        self.rows = 0  # read so far
        # By column and label: a fading count, and `rows` when it last grew.
        self._counts: dict[tuple[str, str], tuple[float, int]] = {}

    def note(self, column: str, label: str, count: float = 1.0) -> None:
        key = column, label[:_LONGEST_LABEL]
        if key not in self._counts and len(self._counts) >= _MOST_KEPT:
            del self._counts[min(self._counts, key=self._faded)]
        self._counts[key] = self._faded(key) + count, self.rows

    def shares(self) -> dict[tuple[str, str], float]:
        """The largest first."""
        total = math.expm1(-self.rows / TRAFFIC_ROWS) / math.expm1(-1 / TRAFFIC_ROWS)
        common = [key for key in self._counts if self._faded(key) >= _LEAST_COUNT]
        common.sort(key=self._faded, reverse=True)
        return {key: self._faded(key) / max(total, self._faded(key)) for key in common}

    def to_document(self) -> Document:
        return {
            "rows": self.rows,
            "counts": [
                {"column": column, "label": label, "count": count, "row": row}
                for (column, label), (count, row) in self._counts.items()
            ],
        }

    def restore(self, saved: Section) -> None:
        self.rows = saved.integer("rows")
        for each in saved.sections("counts")[:_MOST_KEPT]:
            key = each.get("column", str), each.get("label", str)
            self._counts[key] = each.number("count", low=0), each.integer("row", high=self.rows)

    def _faded(self, key: tuple[str, str]) -> float:
        count, row = self._counts.get(key, (0.0, self.rows))
        return count * math.exp((row - self.rows) / TRAFFIC_ROWS)
