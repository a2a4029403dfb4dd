"""The rows that a stream with no history keeps until it can grow its tree."""

import datetime
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from emlr_kit.batch.regressor import EMLRRegressor
from emlr_kit.core.arrays import LARGEST
from emlr_kit.core.dates.clock import as_dates, as_datetime
from emlr_kit.core.dates.zones import find_zone
from emlr_kit.core.quality.ranges import is_wild
from emlr_kit.core.tables import is_missing, is_time, label_of, number_of
from emlr_kit.storage import Document, Section

Cell = float | str
Example = tuple[dict[str, Cell], float, float]  # the cells that are not missing, label and weight

_FEW = 20  # rows, among which text may differ by chance


class Dating(NamedTuple):
    """Where a warm-up's rows have their time."""

    name: str
    zone: str | None  # with None, the seconds are by the wall clock


class WarmUp:
    def __init__(self, examples: Iterable[Example] = (), dating: Dating | None = None) -> None:
        self.examples = list(examples)
        self._dating = dating
        self._is_text = {
            name: isinstance(cell, str) for x, _, _ in self.examples for name, cell in x.items()
        }

    @classmethod
    def from_document(cls, saved: Section) -> Self:
        dating = None
        if "time" in saved:
            zone = saved.get("zone", str) if "zone" in saved else None
            dating = Dating(saved.get("time", str), zone)
        return cls(map(_read_example, saved.sections("rows")), dating)

    def to_document(self) -> Document:
        time, zone = self._dating or (None, None)
        rows = [{"cells": x, "label": y, "weight": w} for x, y, w in self.examples]
        return {"rows": rows, "time": time, "zone": zone}

    @staticmethod
    @cache
    def blank_model() -> EMLRRegressor:
        """The model that predicts zero before any row has come."""
        return _fit([({}, 0.0, 1.0)], None, final=False, robust=False)

    def add(
        self,
        x: Mapping[Any, Any],
        key: str | None,
        y: float,
        weight: float,
        enough: int,
        robust: bool,
    ) -> EMLRRegressor | None:
        """Keep a row. Returns a new model when the rows have doubled, or are enough."""
        dating = self._dating if self.examples else _dating_of(x)
        ignored = key, dating and dating.name
        features = {name: cell for name, cell in x.items() if str(name) not in ignored}
        cells = _plain_cells(features, self._is_text)
        if dating is not None and (seconds := _seconds(x.get(dating.name), dating)) is not None:
            cells[dating.name] = seconds
        example = cells, y, weight
        count = len(self.examples) + 1
        model = None
        if count >= enough or count.bit_count() == 1:
            model = _fit([*self.examples, example], dating, count >= enough, robust)
        self.examples.append(example)
        self._dating = dating
        self._is_text |= {name: isinstance(cell, str) for name, cell in cells.items()}
        return model


def _dating_of(x: Mapping[Any, Any]) -> Dating | None:
    """The first of a row's cells that is a date."""
    for name, cell in x.items():
        if isinstance(name, str) and is_time(cell) and (moment := as_datetime(cell)):
            try:
                return Dating(name, str(find_zone(str(moment.tzinfo))) if moment.tzinfo else None)
            except ValueError:  # a zone with no name that could be saved
                return Dating(name, None)
    return None


def _seconds(cell: Any, dating: Dating) -> float | None:
    if (moment := as_datetime(cell)) is None:
        return None
    if dating.zone is None:
        return moment.replace(tzinfo=datetime.UTC).timestamp()
    return moment.timestamp() if moment.tzinfo else None


def _read_example(saved: Section) -> Example:
    cells = saved.section("cells")
    x: dict[str, Cell] = {
        name: cell if isinstance(cell, str) else cells.number(name, -LARGEST, LARGEST)
        for name, cell in cells.fields.items()
    }
    return x, saved.number("label", -LARGEST, LARGEST), saved.number("weight", 0, LARGEST)


def _plain_cells(x: Mapping[Any, Any], is_text: Mapping[str, bool]) -> dict[str, Cell]:
    """Copy a row's numbers and text. `is_text` says which each key has been so far."""
    cells: dict[str, Cell] = {}
    for key, value in x.items():
        name = str(key)
        if is_missing(value) or is_time(value) or not pd.api.types.is_scalar(value):
            continue
        if is_text.get(name, isinstance(value, str | bytes)):
            cells[name] = label_of(value)
        elif abs(number := number_of(value, name)) <= LARGEST:
            cells[name] = number
    return cells


def _fit(
    examples: list[Example], dating: Dating | None, final: bool, robust: bool
) -> EMLRRegressor:
    """Fit the tree if `final`, and until then a single equation."""
    rows, labels, weights = zip(*examples, strict=True)
    frame = pd.DataFrame(list(rows)).sort_index(axis=1)
    seconds = frame.pop(dating.name) if dating is not None and dating.name in frame else None
    text = [name for name in frame if not pd.api.types.is_float_dtype(frame[name])]
    # Text that never repeats is an identifier or a timestamp.
    unique = [name for name in text if _FEW < frame[name].count() == frame[name].nunique()]
    frame = frame.drop(columns=unique)
    text = [name for name in text if name not in unique]
    if frame.columns.empty:
        frame = pd.DataFrame({"(no features)": np.zeros(len(rows))})
    if robust:
        for name in frame.columns.difference(text):
            frame[name] = frame[name].mask(is_wild(frame[name].to_numpy()))
    # A model that came to need the time would refuse the rows that lack it.
    if final and dating is not None and seconds is not None and seconds.notna().all():
        dates = as_dates(seconds.to_numpy(np.float64))
        frame[dating.name] = (
            dates.tz_localize("UTC").tz_convert(dating.zone) if dating.zone else dates
        )
    estimator = EMLRRegressor(
        max_leaf_nodes=None if final else 1,
        max_inputs="all",  # so few rows cannot show that a column will never matter
        robust=robust,
        target_bounds="auto" if final else None,  # the first few rows are no evidence of a bound
        categorical_features=text,
    )
    return estimator.fit(frame, pd.Series(labels), np.array(weights))
