"""What the report's first page says, as JSON. The explorer's scene has its curves."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from emlr_kit.core.dates.clock import as_dates
from emlr_kit.core.description import notes
from emlr_kit.core.description.gains import gain_text, length_text, stretch_label
from emlr_kit.core.description.layout import count, listed, rounded
from emlr_kit.core.description.leaves import equation_parts
from emlr_kit.core.gains.totals import lagged_inputs
from emlr_kit.core.model import Model
from emlr_kit.widgets.comparison import Comparison, Part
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
    scores = model.held_out
    mean = model.n_rows @ model.level / model.n_rows.sum()
    return {
        "fingerprint": model.fingerprint,
        "fit": _fit(model),
        "uses": _uses(model),
        "equation": equation_parts(model, 0, DIGITS) if model.n_leaves == 1 else None,
        "heldOut": scores and [[scores.mae, scores.rmse], [scores.line_mae, scores.line_rmse]],
        # A CV(RMSE) says nothing of a target that swings about zero.
        "cvRmse": scores.rmse / mean if scores and mean > scores.rmse else None,
        "heldOutOn": _HELD_OUT[model.validation],
        "typicalError": float(model.n_rows @ model.noise / model.n_rows.sum()),
        "setAside": _set_aside(model),
        "leaves": [
            {"id": leaf, "share": model.n_rows[leaf] / model.n_rows.sum()} for leaf in leaves
        ],
        "largestLeaf": int(model.n_rows.argmax()),
        "gains": gains[:_MOST_GAINS],
        "moreGains": len(gains[_MOST_GAINS:]),
        "notes": notes(replace(model, outliers=model.outliers[:0])),
        "newRows": _new_rows(scene),
    }


def _fit(model: Model) -> str:
    leaves, rows = count(model.n_leaves, "leaf", "leaves"), count(model.n_rows.sum(), "row", "rows")
    period = ""
    if model.held_out and (ends := model.held_out.pattern.period) and model.columns.clock:
        first, last = as_dates(model.columns.clock.wall(np.array(ends)))
        period = f" from {first:%Y-%m-%d} to {last:%Y-%m-%d}"
    stream = " A stream has updated it since." if model.validation == "stream" else ""
    return f"A model tree with {leaves}, fitted to {rows}{period}.{stream}"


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
                        "text": gain_text(own.iloc[int(model.n_rows.argmax())]),
                        "byLeaf": [list(map(as_text, each)) for each in numbers],
                        "timing": _timing(model, own),
                    }
                )
    return found


def _timing(model: Model, own: pd.DataFrame) -> list[str] | None:
    """The delay and the time constant, in the leaf where the input matters most."""
    row = own.iloc[int(np.argmax(model.n_rows * own.peak.abs()))]
    if row.input not in lagged_inputs(model.columns):
        return None
    unit = "" if isinstance(row.delay, pd.Timedelta) else " rows"
    return [length_text(row, name) + unit for name in ("delay", "time_constant")]


def _new_rows(scene: Scene) -> dict[str, Any] | None:
    comparison = Comparison(scene)
    if (new := comparison.new) is None or not new.errors.is_compared.any():
        return None
    drawn = np.linspace(0, len(new.rows) - 1, min(len(new.rows), _MOST_POINTS)).astype(int)
    total, *band = (each[drawn] for each in new.errors.running_total(scene.coverage))
    has_band = bool(np.isfinite(band).all())
    largest = sorted(new.departures, key=lambda each: -abs(each.total))[:_MOST_DEPARTURES]
    ends = " to ".join(map(scene.name_of, new.rows[[0, -1]]))
    sentences = [_total_sentence(scene, new, total[-1], [side[-1] for side in band if has_band])]
    if scene.is_new is None:
        sentences.append("These may include rows that the model was fitted to; it cannot tell.")
    if has_band and scene.ordered and not largest:
        sentences.append("No departure from the model was found.")
    return {
        "title": f"{'These' if scene.is_new is None else 'New'} rows, {ends}",
        "sentence": " ".join(sentences),
        "places": comparison.places[new.rows[drawn]].tolist(),
        "total": total.tolist(),
        "band": np.array(band).tolist() if has_band else None,
        "shaded": [comparison.places[[each.first, each.last]].tolist() for each in new.departures],
        "departures": [
            [*map(scene.name_of, (each.first, each.last)), *map(_roughly, (each.mean, each.total))]
            for each in sorted(largest)
        ],
        "moreDepartures": len(new.departures) - len(largest),
    }


def _total_sentence(scene: Scene, new: Part, total: float, bounds: list[float]) -> str:
    errors = new.errors
    compared = errors.is_compared
    actual, expected = (each[compared].sum() for each in (errors.y, errors.predicted))
    share = f", or {_signed(float(f'{100 * total / expected:.2g}'))}%" if expected > 0 else ""
    text = (
        f"Over {count(int(compared.sum()), 'row', 'rows')}, {scene.model.target} adds up to "
        f"{_amount(actual)}, and {_amount(expected)} was expected. "
        f"The difference is {_signed(total)}{share}."
    )
    if bounds:
        text += f" Its {100 * scene.coverage:g}% interval is {' to '.join(map(_roughly, bounds))}"
        text += ", which includes zero." if bounds[0] <= 0 <= bounds[1] else "."
    if left_out := int(np.count_nonzero(~compared)):
        rows = count(left_out, "row", "rows")
        text += f" Left out, for a missing or faulty label or input: {rows}."
    return text


def _amount(number: float) -> str:
    text = f"{number:,.0f}" if abs(number) >= 10 ** (DIGITS - 1) else rounded(number, DIGITS)
    return text.replace("-", "\N{MINUS SIGN}")


def _signed(number: float) -> str:
    return ("+" if number > 0 else "") + _amount(number)


def _roughly(number: float) -> str:
    return _signed(float(rounded(number)))
