"""Still pictures, for viewers that run no JavaScript."""

import re
from collections.abc import Sequence
from html import escape

import numpy as np

from emlr_kit.core.model import Model
from emlr_kit.core.rules import condition_of

_WIDTH, _HEIGHT, _TOP, _STEP, _LETTER = 760, 240, 30, 26, 6.8
_COLOURS = "#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#f0e442", "#0072b2", "#d55e00"


def tree_picture(model: Model) -> str:
    """The tree as SVG: each branch a bar, as wide as its share of the training rows."""
    tree = model.tree
    rows = tree.sum_up(model.n_rows[tree.leaf])
    shapes, pending = [], [(0, 0.0, 0, "all rows")]
    while pending:
        node, x, depth, label = pending.pop()
        width, y = _WIDTH * rows[node] / rows[0], _TOP + min(depth, 6) * _STEP
        if depth <= 6:
            shapes.append(_box(x, y, width, _STEP, "#e3e7ec", label))
        if (leaf := tree.leaf[node]) >= 0:
            colour = _COLOURS[leaf % len(_COLOURS)]
            shapes.append(_box(x, y + _STEP, width, _HEIGHT - y - _STEP, colour, f"leaf {leaf}"))
            continue
        for child, left in ((tree.left[node], True), (tree.right[node], False)):
            name = model.columns.features[tree.feature[node]]
            condition = condition_of(model, name, [(node, left)])
            start = x if left else x + _WIDTH * rows[tree.left[node]] / rows[0]
            pending.append((child, start, depth + 1, condition.text(name, False)))
    return _svg(f"Model tree for {model.target}; leaves: {model.n_leaves}", shapes)


def error_picture(title: str, frozen: Sequence[float], updated: Sequence[float]) -> str:
    """Two error curves as SVG."""
    top = max([*frozen, *updated], default=0) or 1.0
    shapes = []
    for at, (name, errors) in enumerate((("updated", updated), ("frozen", frozen))):
        xs = np.linspace(0, _WIDTH, len(errors))
        ys = _HEIGHT - (_HEIGHT - 2 * _TOP) * np.array(errors) / top
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
        shapes.append(
            f'<polyline points="{points}" fill="none" stroke-width="2" stroke="{_COLOURS[at]}"/>'
        )
        shapes.append(_box(110 * at, _TOP, 105, 20, _COLOURS[at], f"{name} error"))
    return _svg(title, shapes)


def _box(x: float, y: float, width: float, height: float, colour: str, label: str) -> str:
    room = int((width - 8) / _LETTER)
    label = label if len(label) <= room else label[: room - 1] + "…" if room > 5 else ""
    return (
        f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}" '
        f'stroke="white" stroke-width="{min(width / 8, 1):.2f}"/>'
        f'<text x="{x + 5:.1f}" y="{y + 16}">{_text(label)}</text>'
    )


def _svg(title: str, shapes: list[str]) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{_HEIGHT}" '
        f'font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="white"/>'
        f'<text x="4" y="19" font-size="14">{_text(title)}</text>{"".join(shapes)}</svg>'
    )


def _text(text: str) -> str:
    return escape(re.sub(r"[\x00-\x1f]", " ", text))  # XML has no way to write these
