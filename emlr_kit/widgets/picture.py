"""Still pictures in SVG, for a reader who has no kernel."""

import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from html import escape
from typing import Any

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.widgets.scene import Scene
from emlr_kit.widgets.wording import count

_WIDTH = 760
_LINE = 18
_BAR = 24
_CHART = 120
_LETTER = 6.8  # the width of one, on average
_BARS = 6  # levels of the tree
_PERIODS = 350
_MARGIN = 56  # for a chart's numbers
_ENDING = 'text-anchor="end"'
_FAINT = 'opacity="0.7"'
_COLOURS = (  # as in static/shared/colours.js
    *("#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#0072b2", "#d55e00", "#d6c828"),
    *("#a082e6", "#82d7aa", "#ff9682", "#969ba0", "#8ca032"),
)
_STYLE = (
    "svg { --paper: #fff; --ink: #1c2127; --wash: #e3e7ec; fill: var(--ink); color: var(--ink) }"
    "@media (prefers-color-scheme: dark) { svg { --paper: #111; --ink: #e4e7eb; --wash: #30353b } }"
    ".paper { fill: var(--paper) } .branch { fill: var(--wash) } rect { stroke: var(--paper) }"
)


class Picture:
    """Parts stacked from the top down."""

    def __init__(self, title: str) -> None:
        self._shapes = [_text(4, 19, _fit(title, _WIDTH / 1.2), 'font-size="14" font-weight="600"')]
        self._top = 28.0

    def __str__(self) -> str:
        """It says when it was taken, since a reload of the page stops it from being renewed."""
        taken = f"A still picture, taken at {datetime.now().astimezone():%Y-%m-%d %H:%M:%S %Z}."
        height = self._top + _LINE + 6
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
            f'font-family="sans-serif" font-size="12"><style>{_STYLE}</style>'
            '<rect class="paper" width="100%" height="100%" fill="white"/>'
            f"{''.join(self._shapes)}{_text(4, height - 8, taken, _FAINT)}</svg>"
        )

    def write(self, paragraphs: Iterable[str]) -> None:
        for paragraph in paragraphs:
            for line in textwrap.wrap(paragraph, int(_WIDTH / _LETTER), max_lines=6):
                self._top += _LINE
                self._shapes.append(_text(4, self._top - 5, line))

    def tree(self, scene: Scene, branches: Sequence[str]) -> None:
        """Each branch is a bar, as wide as its share of the rows."""
        model = scene.model
        tree = scene.model.tree
        counts = scene.counts.astype(np.float64) if len(scene.rows) else model.n_rows
        rows = tree.sum_up(counts[tree.leaf])
        widths = _WIDTH * rows / rows[0]
        bottom = self._top + _BAR * (min(tree.depth, _BARS) + 2)
        pending = [(0, 0.0, self._top)]
        while pending:
            node, x, y = pending.pop()
            if y < bottom - _BAR and widths[node] >= 3:
                self._box(x, y, widths[node], _BAR, None, branches[node])
                y += _BAR
            if (leaf := tree.leaf[node]) < 0 and widths[node] >= 1:
                left, right = tree.left[node], tree.right[node]
                pending += [(left, x, y), (right, x + widths[left], y)]
            elif leaf >= 0:
                self._box(x, y, widths[node], bottom - y, _colour(leaf), f"leaf {leaf}")
        self._top = bottom + 6

    def curves(self, places: Floats, curves: Mapping[str, Floats], low: float, high: float) -> None:
        """Curves over places from 0 to 1. A NaN leaves a gap."""
        key = float(_MARGIN)
        for (name, values), colour in zip(
            curves.items(), ("currentColor", "#1f7fd6"), strict=False
        ):
            self._shapes.append(_text(key, self._top + 13, f"— {name}", f'fill="{colour}"'))
            key += _LETTER * (len(name) + 5)
            shares = np.clip((values - low) / (high - low or 1.0), 0, 1)
            steps = []
            pen = "M"
            for place, y in zip(places, self._top + _LINE + _CHART * (1 - shares), strict=True):
                steps.append("" if np.isnan(y) else f"{pen}{_across(place):.1f},{y:.1f}h0")
                pen = "M" if np.isnan(y) else "L"
            self._shapes.append(
                f'<path d="{"".join(steps)}" fill="none" stroke="{colour}" stroke-width="1.4" '
                'stroke-linecap="round"/>'
            )
        for value, y in ((high, _LINE + 8), (low, _LINE + _CHART)):
            self._shapes.append(_text(_MARGIN - 5, self._top + y, f"{value:.4g}", _ENDING))
        self._top += _LINE + _CHART + 4

    def ends(self, first: str, last: str) -> None:
        self._top += _LINE
        y = self._top - 5
        self._shapes += [_text(_MARGIN, y, first), _text(_across(1), y, last, _ENDING)]

    def history(self, scene: Scene) -> None:
        """Mean actual and predicted in each period, above its commonest leaf."""
        dates = scene.dates
        shown = scene.shown
        if dates is not None:
            shown = shown[dates[shown].notna()]
        times = shown if dates is None else np.maximum.accumulate(dates[shown].asi8)
        size = min(_PERIODS, len(shown))
        periods = np.rint(np.interp(times, times[[0, -1]], [0, size - 1])).astype(int)

        def means(values: Floats) -> Floats:
            known = np.isfinite(values := values[shown])
            sums = np.bincount(periods[known], values[known], size)
            with np.errstate(invalid="ignore"):
                return sums / np.bincount(periods[known], minlength=size)

        curves = {} if scene.y is None else {"actual": means(scene.y)}
        curves["predicted"] = means(scene.predictions)
        if scene.y is not None:  # where a period has labels, both curves are of the labelled rows
            alike = means(np.where(np.isfinite(scene.y), scene.predictions, np.nan))
            curves["predicted"] = np.where(np.isnan(alike), curves["predicted"], alike)
        # Far enough into the tails for any real swing, but not for a lone fault code.
        span = np.nanquantile(list(curves.values()), [0.005, 0.995], method="nearest")
        self.curves((np.arange(size) + 0.5) / size, curves, *span)
        starts = np.flatnonzero(np.diff(periods, prepend=-1))
        groups = np.split(scene.leaves[shown], starts[1:])
        for period, leaves in zip(periods[starts], groups, strict=True):
            self._shapes.append(
                f'<path d="M{_across(period / size):.1f},{self._top + 7}'
                f'H{_across((period + 1) / size) + 0.3:.1f}" stroke-width="14" '
                f'stroke="{_colour(np.bincount(leaves).argmax())}"/>'
            )
        self._shapes.append(_text(_MARGIN - 5, self._top + 11, "leaf", _ENDING))
        self._top += 14
        self.ends(*map(scene.name_of, shown[[0, -1]]))

    def _box(
        self, x: float, y: float, width: float, height: float, fill: str | None, text: str
    ) -> None:
        """With no `fill` it is a branch, whose colours follow the theme."""
        paint = f'fill="{fill}"' if fill else 'class="branch" fill="#e3e7ec"'
        self._shapes.append(
            f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{height}" {paint} '
            f'stroke="white" stroke-width="{min(width / 8, 1):.2f}"/>'
        )
        if text := _fit(text, width):
            self._shapes.append(_text(x + 5, y + 16, text, 'fill="#0c0e10"' if fill else ""))


def run_picture(view: Mapping[str, Any]) -> str:
    """A run's errors and health, from what the live view is sent."""
    picture = Picture(f"Learning {view['target']}: after {count(view['rows'], 'row')}")
    picture.write(filter(None, [view["verdict"], view["problem"], *view["notes"]]))
    if None not in view["overall"]:
        ends = np.array(view["ends"])
        curves = {
            f"{name} (mean absolute error {overall:.3g})": np.array(view[name], dtype=float)
            for name, overall in zip(("frozen", "updated"), view["overall"], strict=True)
        }
        picture.curves(np.interp(ends[1:], ends[[0, -1]], [0, 1]), curves, 0.0, view["top"])
        picture.ends(f"row {ends[0]:,}", f"row {ends[-1]:,}")
    counts = [f"{each['name']}: {each['total']:,}" for each in view["unused"] if each["total"]]
    picture.write([f"Rows set aside ({', '.join(counts)})."] if counts else [])
    return str(picture)


def _across(place: float) -> float:
    return _MARGIN + (_WIDTH - _MARGIN - 6) * place


def _colour(leaf: Any) -> str:
    return _COLOURS[int(leaf) % len(_COLOURS)]


def _fit(text: str, width: float) -> str:
    room = int((width - 8) / _LETTER)
    return text if len(text) <= room else text[: room - 1] + "…" if room > 5 else ""


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    safe = escape(re.sub(r"[\x00-\x1f]", " ", text))  # XML has no way to write these
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{safe}</text>'
