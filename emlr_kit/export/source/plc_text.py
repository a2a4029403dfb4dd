"""Names, strings and comments in Structured Text, where a user's text must stay text."""

import math
import re
import sys
import textwrap
import unicodedata
from collections.abc import Iterable

from emlr_kit.core.arrays import LARGEST
from emlr_kit.core.columns import Columns

LINE_WIDTH = 100
LONGEST_STRING = 80  # bytes, in a STRING of the usual size
# These are within the range of a REAL, since MatIEC takes no larger literal even for an LREAL.
LARGEST_READING, _NO_LIMIT, MISSING_NUMBER = 1e30, 1e37, -1e38
_LONGEST_STEM = 40  # letters of a column's name that are kept in a variable's
_COMMENT_MARK = re.compile(r"(?<=[(/])(?=\*)|(?<=\*)(?=[)/])|(?<=/)(?=/)")
# A line breaks after a comma, or before an operator that is no comparison.
_UNBROKEN = re.compile(r"(?<!,) (?!AND |OR |[-+*/] )")
# MatIEC takes such a word for the end of the block, even within a name, a string or a comment.
_ENDING = re.compile(r"(?<=end)_(?=function|program|configuration|var)", re.IGNORECASE)
# In a string. MatIEC runs an escape together with any digits after it, so those are escaped too.
_ESCAPED = re.compile(
    rb"(?:[^\w !#%%&+,\-.:;<=>?@\[\]^|~]|%b)[0-9a-f]*" % _ENDING.pattern.encode(), re.IGNORECASE
)


class Names:
    """Hands out identifiers that differ in more than their case.

    A column's name always comes after a word of ours, so it cannot be a reserved word.
    """

    def __init__(self, columns: Columns, own: Iterable[str]) -> None:
        self._taken = {name.lower() for name in own}
        titles = {name: name for name in columns.required}
        titles |= {term.name: " ".join([term.kind, *term.sources]) for term in columns.terms}
        stems: set[str] = set()
        self._stems = {
            name: _unique(_letters(title) or f"column_{k}", stems)
            for k, (name, title) in enumerate(titles.items(), 1)
        }
        self._terms = {term.name: term.kind for term in columns.terms}

    def new(self, quantity: str, column: str | None = None) -> str:
        stem = self._stems.get(column or "", "")
        if (kind := self._terms.get(column or "")) and quantity.startswith(kind):
            stem = stem.removeprefix(kind).lstrip("_")
        return _unique(_ENDING.sub("", f"{quantity}_{stem}" if stem else quantity), self._taken)


def _letters(text: str) -> str:
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return "_".join(re.findall("[A-Za-z0-9]+", plain))[:_LONGEST_STEM].rstrip("_")


def _unique(name: str, taken: set[str]) -> str:
    found, number = name, 1
    while found.lower() in taken:
        number += 1
        found = f"{name}_{number}"
    taken.add(found.lower())
    return found


def real(value: float) -> str:
    """A literal needs a point. There is none for infinity, or for whatever else means no limit."""
    value = math.copysign(_NO_LIMIT, value) if abs(value) >= LARGEST else float(value)
    digits, _, exponent = repr(value + 0.0).partition("e")
    return digits + ".0" * ("." not in digits) + (f"E{int(exponent)}" if exponent else "")


def string(text: str) -> str:
    """A literal in ASCII, for the text's bytes in UTF-8."""
    if len(encoded := text.encode()) > LONGEST_STRING:
        raise ValueError(
            f"A STRING holds {LONGEST_STRING} bytes, and the category {text!r} has "
            f"{len(encoded)}. Shorten it."
        )
    escaped = _ESCAPED.sub(lambda found: f"${found[0].hex('$').upper()}".encode(), encoded)
    return f"'{escaped.decode()}'"


def comment(*paragraphs: str, width: int = LINE_WIDTH) -> list[str]:
    """The lines of one comment in ASCII, which holds nothing that opens or closes another."""
    lines = []
    for paragraph in paragraphs:
        text = re.sub(r"[^ -~]", lambda found: ascii(found[0])[1:-1], paragraph)
        text = text.replace("{", "(").replace("}", ")")  # which would hold a pragma
        text = _ENDING.sub(" ", _COMMENT_MARK.sub(" ", text))
        lines += textwrap.wrap(text, width - len("(*  *)"), break_on_hyphens=False) or [""]
    lines = [f"(* {lines[0]}", *(f"   {line}".rstrip() for line in lines[1:])]
    return [*lines[:-1], f"{lines[-1]} *)"]


def remark(text: str) -> str:
    """A comment on one line."""
    (line,) = comment(text, width=sys.maxsize)
    return line


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}".rstrip() for line in lines]


def wrapped(statement: str) -> list[str]:
    """Over several lines if it is long. It must hold no string."""
    lines = textwrap.wrap(
        _UNBROKEN.sub("\0", statement),
        LINE_WIDTH - 4,  # with room to be indented
        subsequent_indent=" " * 8,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [line.replace("\0", " ") for line in lines]


def branches(cases: Iterable[tuple[str | None, list[str]]]) -> list[str]:
    """An IF statement, from each condition and its statements. The condition of ELSE is None."""
    lines: list[str] = []
    for condition, body in cases:
        word = "ELSIF" if lines else "IF"
        lines += ["ELSE"] if condition is None else wrapped(f"{word} {condition} THEN")
        lines += indented(body)
    return [*lines, "END_IF;"]
