"""Numbers and lists in words, and sentences and tables as text or HTML."""

import html
import math
from collections.abc import Iterable, Sequence

from emlr_kit.core.arrays import exact

WIDTH = 100  # characters, at which equations and wide tables go on in a new line
_NAMES_LISTED = 10

Table = list[list[str]]  # its first row is the heading
Block = str | Table  # "" parts two paragraphs


def spell(number: float, digits: int | None, scale: float) -> str:
    """Round a number, but keep it right to `digits` digits of `scale`.

    Plain rounding would spoil a term that is large and nearly cancels, as with a column near 1e9.
    """
    if digits is None or scale == 0:
        return exact(number)
    extra = math.floor(math.log10(min(max(abs(float(number)) / float(scale), 1.0), 1e17)))
    return exact(float(f"{number:.{digits + extra}g}"))


def rounded(number: float, digits: int = 3) -> str:
    return exact(float(f"{number:.{digits}g}") + 0.0)


def count(number: float, one: str, many: str) -> str:
    shown = f"{number:,.0f}" if number >= 10 else f"{number:.3g}"
    return f"{shown} {one if shown == '1' else many}"


def listed(names: Sequence[object], most: int = _NAMES_LISTED) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + more


def as_text(blocks: Iterable[Block]) -> str:
    return "\n".join(block if isinstance(block, str) else _table_text(block) for block in blocks)


def as_html(blocks: Iterable[Block]) -> str:
    return "".join(
        f'<div style="white-space:pre-wrap;min-height:0.7em">{html.escape(block)}</div>'
        if isinstance(block, str)
        else _table_html(block)
        for block in blocks
    )


def _table_text(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join(f"  {'   '.join(map(str.ljust, row, widths))}".rstrip() for row in table)


def _table_html(table: Table) -> str:
    def row(tag: str, cells: list[str]) -> str:
        inner = (f'<{tag} style="text-align:left">{html.escape(cell)}</{tag}>' for cell in cells)
        return f"<tr>{''.join(inner)}</tr>"

    rows = row("th", table[0]) + "".join(row("td", cells) for cells in table[1:])
    return f'<table style="margin:0.4em 0">{rows}</table>'
