"""What the report's first page says, as JSON. The explorer's scene has its curves."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from emlr_kit.core.description import equation_text, notes
from emlr_kit.core.description.gains import gain_text, length_text, stretch_label
from emlr_kit.core.description.layout import count, listed, rounded
from emlr_kit.core.gains.totals import lagged_inputs
from emlr_kit.core.model import Model
from emlr_kit.widgets.effects import inputs_by_use
from emlr_kit.widgets.scene import Scene
from emlr_kit.widgets.terms import as_text
from emlr_kit.widgets.wording import DIGITS

# So that it all fits on a page:
_MOST_GAINS = 10
_MOST_LEAVES = 5  # the largest, whose gains are drawn
_MOST_DEPARTURES = 5
_MOST_POINTS = 400  # of the running total

_HELD_OUT = {
    "ordered": "stretches of time that were held out",
    "shuffled": "rows that were held out at random",
    "custom": "the rows that cv held out",
    "stream": "the rows that the first fit held out",
}


def describe_report(scene: Scene) -> dict[str, Any]:
    model = scene.model
    leaves = np.sort(np.argsort(-model.n_rows, kind="stable")[:_MOST_LEAVES]).tolist()
    gains = _gains(scene, leaves)
    return {
        "fingerprint": model.fingerprint,
        "fit": _fit(scene),
        "uses": _uses(model),
        "equation": equation_text(model, 0, DIGITS) if model.n_leaves == 1 else None,
        "heldOut": model.held_out and model.held_out._asdict(),
        "heldOutOn": _HELD_OUT[model.validation],
        "typicalError": float(model.n_rows @ model.noise / model.n_rows.sum()),
        "setAside": _set_aside(model),
        "leaves": [
            {"id": leaf, "share": model.n_rows[leaf] / model.n_rows.sum()} for leaf in leaves
        ],
        "gains": gains[:_MOST_GAINS],
        "moreGains": len(gains[_MOST_GAINS:]),
        "notes": notes(replace(model, outliers=model.outliers[:0])),
        "newRows": None,
    }


def _fit(scene: Scene) -> str:
    model = scene.model
    leaves, rows = count(model.n_leaves, "leaf", "leaves"), count(model.n_rows.sum(), "row", "rows")
    return f"A model tree with {leaves}, fitted to {rows}."


def _uses(model: Model) -> str:
    columns = model.columns
    used = inputs_by_use(model)
    share = f"{len(used)} of " if columns.unused else ""
    offered = count(len(used) + len(columns.unused), "column", "columns")
    calendar = "The calendar, and " if columns.needs_time else ""
    return f"{calendar}{share}{offered}{': ' if used else ''}{listed(used)}."


def _set_aside(model: Model) -> str:
    if not (rows := model.outliers.tolist()):
        return "None."
    places = "position" if len(rows) == 1 else "positions"
    return (
        f"{count(len(rows), 'row', 'rows')} whose target was not a reading, at {places} "
        f"{listed(rows, 6)}."
    )


def _gains(scene: Scene, leaves: list[int]) -> list[dict[str, Any]]:
    """One for each input and stretch between its bends, with a [gain, lower, upper] by leaf."""
    model = scene.model
    found = []
    for name in inputs_by_use(model):
        for span, own in scene.gains[scene.gains.input == name].groupby(["above", "up_to"]):
            if own.gain.any():
                numbers = own[["gain", "lower", "upper"]].to_numpy()[leaves]
                found.append(
                    {
                        "label": stretch_label(name, *span),
                        "text": _gain_words(model, own),
                        "byLeaf": [list(map(as_text, each)) for each in numbers],
                        "timing": _timing(model, own),
                    }
                )
    return found


def _gain_words(model: Model, own: pd.DataFrame) -> str:
    if model.n_leaves == 1:
        return gain_text(own.iloc[0])
    return rounded(np.average(own.gain, weights=model.n_rows))


def _timing(model: Model, own: pd.DataFrame) -> list[str] | None:
    """The delay and the time constant, in the leaf where the input matters most."""
    row = own.iloc[int(np.argmax(model.n_rows * own.peak.abs()))]
    if row.input not in lagged_inputs(model.columns):
        return None
    unit = "" if isinstance(row.delay, pd.Timedelta) else " rows"
    return [length_text(row, name) + unit for name in ("delay", "time_constant")]
