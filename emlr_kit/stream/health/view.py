"""A stream in a notebook. Text takes the page's own colour, so it suits either theme."""

import html

from emlr_kit.core.description import summary_html
from emlr_kit.core.model import Model
from emlr_kit.stream.health.report import Health

# Of the bar beside the verdict. Each stands out from both white and near black.
_GOOD, _NEUTRAL, _WARNING = "#2e9e6b", "#8a8f98", "#d9730d"
_COLOURS = {"steady": _GOOD, "drifting": _GOOD, "too few labels": _NEUTRAL, "stopped": _NEUTRAL}


def stream_html(lasting: Model | None, health: Health, warm_up: int | None) -> str:
    """`warm_up` is how many rows the tree will be grown from, if it has not been yet."""
    verdict, *details = str(health).splitlines()
    colour = _WARNING if health.alarm else _COLOURS.get(health.verdict, _WARNING)
    if warm_up is not None:
        verdict = f"Warming up: the tree is grown from the first {warm_up:,} labelled rows."
        colour = _NEUTRAL
    lines = "<br>".join([f"<b>{html.escape(verdict)}</b>", *map(html.escape, details)])
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f'<p style="border-left:4px solid {colour};padding-left:0.6em">{lines}</p>'
        f"{'' if lasting is None else summary_html(lasting)}</div>"
    )
