"""The head of the summary: what a model uses, how good it is, and what the fit noticed."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from emlr_kit.core.arrays import Ints
from emlr_kit.core.description.gains import gain_blocks
from emlr_kit.core.description.layout import Block, count, listed, rounded
from emlr_kit.core.model import Model
from emlr_kit.core.terms.calendar import TableTerm
from emlr_kit.core.terms.curve_text import curve_lines

_ERRORS_MEASURED = {
    "ordered": "The rows are in time order. Typical error is the mean absolute error on stretches "
    "of time that were held out.",
    "shuffled": "The rows are taken to be in no order. Typical error is the mean absolute error "
    "on rows that were held out at random.",
    "custom": "Typical error is the mean absolute error on the rows that cv held out.",
    "stream": "Typical error is the mean absolute error that the stream has measured.",
}
_MOST_STEPS = 15  # inputs, in the table of how the error fell
_STAND_INS_LISTED = 3


def answer_blocks(model: Model) -> list[Block]:
    used = _used_columns(model)
    leaves, rows = count(model.n_leaves, "leaf", "leaves"), count(model.n_rows.sum(), "row", "rows")
    paragraphs: list[Sequence[Block]] = [
        [f"Model tree for {model.target}: {leaves}, {rows}.", _uses(model, used), *_errors(model)],
        [*gain_blocks(model, used), *_swings(model), *_steps(model)],
        curve_lines(model),
        _choice(model),
        notes(model),
    ]
    return [block for each in paragraphs if each for block in ("", *each)][1:]


def notes(model: Model) -> list[str]:
    """Sentences on what the fit noticed in the history, or decided for the user."""
    return [*model.findings, *_set_aside(model), *_remarks(model), *_not_used(model)]


def _sources(model: Model, features: Ints) -> list[str]:
    """The columns behind some features."""
    columns = model.columns
    derived = {term.name: term.sources for term in columns.terms}
    names = (columns.features[j] for j in features)
    return list(dict.fromkeys(source for name in names for source in derived.get(name, [name])))


def _used_columns(model: Model) -> list[str]:
    """Those in some rule or equation, with the most useful first."""
    features = np.append(model.tree.split_features, np.flatnonzero(model.slopes.any(axis=0)))
    features = np.unique(features).astype(np.int64)
    return _sources(model, features[np.argsort(-model.importances[features], kind="stable")])


def _uses(model: Model, used: list[str]) -> str:
    columns = model.columns
    offered = len(columns.required) + len(columns.unused)
    share = f"{len(used)} of " if len(used) < offered else ""
    calendar = "the calendar and " if columns.needs_time else ""
    names = f": {listed(used)}" if used else ""
    return f"It uses {calendar}{share}{count(offered, 'column', 'columns')}{names}."


def _errors(model: Model) -> list[str]:
    typical = f"Typical error {rounded(model.n_rows @ model.noise / model.n_rows.sum())}."
    if (scores := model.held_out) is None:
        return [typical, _ERRORS_MEASURED[model.validation]]
    lead = f"{typical} At the fit it was" if model.validation == "stream" else "Typical error"
    return [
        f"{lead} {rounded(scores.mae)} (RMSE {rounded(scores.rmse)}). A plain line's, on the same "
        f"rows, is {rounded(scores.line_mae)} (RMSE {rounded(scores.line_rmse)}).",
        _ERRORS_MEASURED[model.validation],
    ]


def _swings(model: Model) -> list[str]:
    """What the calendar's tables do, since the tables themselves come last."""
    slopes = model.n_rows @ model.slopes / model.n_rows.sum()
    return [
        f"From its lowest to its highest, {term.name} moves {model.target} by "
        f"{rounded(slopes[j] * np.ptp(term.values))}{' on average' * (model.n_leaves > 1)}."
        for j, term in enumerate(model.columns.terms, len(model.columns.inputs))
        if isinstance(term, TableTerm) and slopes[j]
    ]


def _steps(model: Model) -> list[str]:
    if not (tested := _sources(model, model.tree.split_features)):
        return []
    return [f"The prediction can also step between leaves, whose rules test {listed(tested)}."]


def _choice(model: Model) -> list[Block]:
    choice = model.input_choice
    if not choice.error_with_none:  # no choice was made, or no rows could be held out
        return []
    table = [["input", "error", "stand-ins"], ["(none)", rounded(choice.error_with_none), ""]]
    for each in choice.inputs[:_MOST_STEPS]:
        table.append([each.name, rounded(each.error), listed(each.stand_ins, _STAND_INS_LISTED)])
    text = "The held-out error as each input is added."
    if any(each.stand_ins for each in choice.inputs[:_MOST_STEPS]):
        return [f"{text} A stand-in is an unused column that says much the same.", table]
    return [text, [row[:2] for row in table]]


def _set_aside(model: Model) -> list[str]:
    if not (rows := model.outliers.tolist()):
        return []
    return [
        f"Set aside: {count(len(rows), 'row', 'rows')} whose target is not a reading, at "
        f"{'position' if len(rows) == 1 else 'positions'} {listed(rows)}."
    ]


def _remarks(model: Model) -> list[str]:
    """What each term that is no part of a gain has to say, and the signs that were imposed."""
    columns = model.columns
    numbered = enumerate(columns.terms, len(columns.inputs))
    remarks = (term.remark(model.slopes[:, j]) for j, term in numbered if not term.gain_of)
    lines = list(dict.fromkeys(filter(None, remarks)))
    for sign, never in ((1, "negative"), (-1, "positive")):
        if signed := [columns.inputs[j] for j in np.flatnonzero(model.slope_signs == sign)]:
            what = "total gain" if any(term.gain_of for term in columns.terms) else "slope"
            lines.append(f"In every leaf the {what} is never {never} for: {', '.join(signed)}.")
    return lines


def _not_used(model: Model) -> list[str]:
    columns, used, lines = model.columns, _used_columns(model), []
    if columns.unused:
        lines.append(f"Not used, and need not be supplied: {listed(list(columns.unused))}.")
    if idle := [name for name in columns.required if name not in used]:
        lines.append(f"In no rule or equation, but still read: {listed(idle)}.")
    time = columns.clock.name if columns.clock and columns.uses_time else None
    by_reason = defaultdict(list)
    for name, why in columns.left_out.items():
        if name != time:
            by_reason[why].append(name)
    return lines + [f"Left out: {listed(names)} ({why})." for why, names in by_reason.items()]
