"""Conditions such as `feed < 50 or mode == "wash"`. They are parsed here, and never run as code.

condition  = all {"or" all}
all        = term {"and" term}
term       = "not" term | "(" condition ")" | operand sign operand {sign operand}
operand    = number | 'text' | "text" | column | `column`
"""

import operator
import re
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from emlr_kit.core.arrays import Flags

_SIGNS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "=": operator.eq,
    "!=": operator.ne,
    "<>": operator.ne,
}
_WORDS = {"&": "and", "&&": "and", "|": "or", "||": "or"}
_WORD = r"(?i:and|or|not)(?![^\s(`])"
_BARE = r"""[^\s<>=!&|()`'"]+"""
_TOKEN = re.compile(
    rf"""\s*(?:(?P<sign>[<>=!]=|<>|[<>=])|(?P<word>{_WORD}|&&?|\|\|?|[()])|`(?P<column>[^`]+)`"""
    rf"""|(?P<text>'[^']*'|"[^"]*")|(?P<bare>{_BARE}(?: +(?!{_WORD}){_BARE})*))"""
)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_TRUTHS = {"true": 1.0, "false": 0.0}  # as the reader has them
_DEEPEST = 50  # brackets

Column = Callable[[str], pd.Series]
Test = Callable[[Column], Any]  # gives pandas' booleans, which are NA where a value is missing


class _Token(NamedTuple):
    kind: str  # "sign", "word", "column", "text", "number" or "end"
    value: Any


class Exclusion:
    """The rows for which any of some conditions is true."""

    def __init__(self, conditions: Sequence[str], is_strict: bool = True) -> None:
        """Unless it `is_strict`, text where a number should be is taken for a missing value."""
        parsers = [_Parser(text, is_strict) for text in conditions if text.strip()]
        self._tests = [parser.whole() for parser in parsers]
        self.columns = list(dict.fromkeys(name for each in parsers for name in each.columns))
        self.text = " or ".join(each.text for each in parsers)

    def __bool__(self) -> bool:
        return bool(self._tests)

    def describe(self, labels: int) -> str:
        return f"Left out {labels:,} label{'s' * (labels != 1)} where {self.text}."

    def rows(self, column: Column) -> Flags:
        """A row whose answer depends on a missing value is not among them."""
        found = reduce(operator.or_, (test(column) for test in self._tests))
        return np.asarray(found.fillna(False), bool)


class _Parser:
    def __init__(self, text: str, is_strict: bool) -> None:
        self.text = text.strip()
        self._is_strict = is_strict
        self.columns: list[str] = []
        self._tokens = [_Token("end", "its end"), *reversed(list(self._read()))]

    def whole(self) -> Test:
        test = self._joined("or", 0)
        if self._tokens[-1].kind != "end":
            raise self._refusal(f"{self._tokens[-1].value!r} is out of place")
        return test

    def _read(self) -> Iterator[_Token]:
        at = 0
        while at < len(self.text):
            if not (found := _TOKEN.match(self.text, at)):
                raise self._refusal(f"{self.text[at:].strip()[0]!r} is out of place")
            at, kind = found.end(), str(found.lastgroup)
            text = found[kind]
            if kind == "bare" and (_NUMBER.fullmatch(text) or text.lower() in _TRUTHS):
                yield _Token("number", float(_TRUTHS.get(text.lower(), text)))
            elif kind == "word":
                yield _Token(kind, _WORDS.get(text, text.lower()))
            elif kind == "text":
                yield _Token(kind, text[1:-1])
            else:
                yield _Token("column" if kind == "bare" else kind, text)

    def _takes(self, word: str) -> bool:
        if is_next := self._tokens[-1] == ("word", word):
            self._tokens.pop()
        return is_next

    def _joined(self, word: str, depth: int) -> Test:
        tests: list[Test] = []
        while not tests or self._takes(word):
            tests.append(self._joined("and", depth) if word == "or" else self._term(depth))
        join = operator.or_ if word == "or" else operator.and_
        return lambda column: reduce(join, (test(column) for test in tests))

    def _term(self, depth: int) -> Test:
        if depth > _DEEPEST:
            raise self._refusal("it is nested too deeply")
        if self._takes("not"):
            inner = self._term(depth + 1)
            return lambda column: ~inner(column)
        if self._takes("("):
            test = self._joined("or", depth + 1)
            if not self._takes(")"):
                raise self._refusal("a bracket is not closed")
            return test
        left = self._operand()
        links = []
        while self._tokens[-1].kind == "sign":
            sign, right = self._tokens.pop().value, self._operand()
            if "column" not in (left.kind, right.kind):
                raise self._refusal(f"neither {left.value!r} nor {right.value!r} is a column")
            links.append((left, sign, right, self._is_strict))
            left = right
        if not links:
            raise self._refusal(f"{left.value!r} is compared with nothing")
        return lambda column: reduce(operator.and_, (_compare(*each, column) for each in links))

    def _operand(self) -> _Token:
        token = self._tokens[-1]
        if token.kind not in ("column", "text", "number"):
            place = "its end" if token.kind == "end" else repr(token.value)
            raise self._refusal(f"a column or a value is missing before {place}")
        if token.kind == "column":
            self.columns.append(token.value)
        return self._tokens.pop()

    def _refusal(self, cause: str) -> ValueError:
        return ValueError(
            f"--exclude {self.text!r} cannot be read: {cause}. It can only compare columns, as in "
            "\"feed < 50 or mode == 'wash'\". Put a name that has brackets or signs in `backticks`."
        )


def _compare(left: _Token, sign: str, right: _Token, is_strict: bool, column: Column) -> Any:
    sides = [column(each.value) if each.kind == "column" else each.value for each in (left, right)]
    is_missing = pd.isna(sides[0]) | pd.isna(sides[1])
    unknown = pd.Series(pd.NA, is_missing.index, "boolean")
    if is_missing.all():  # an empty column has no kind
        return unknown
    kinds = {getattr(side, "dtype", np.dtype(type(side))).kind for side in sides}
    convert = _as_times if "M" in kinds else _as_numbers if "f" in kinds else _as_texts
    try:
        if convert is _as_texts and sign not in ("==", "=", "!=", "<>"):
            raise ValueError("text has no order")
        first, second = map(convert, sides)
    except ValueError as error:
        if not is_strict:
            return unknown
        raise ValueError(
            f"--exclude cannot tell whether {left.value!r} {sign} {right.value!r}: {error}."
        ) from None
    return _SIGNS[sign](first, second).astype("boolean").mask(pd.isna(first) | pd.isna(second))


def _as_times(side: Any) -> Any:
    """By the plant's clock."""
    if isinstance(side, pd.Series) and side.dtype.kind == "M":
        return side.dt.tz_localize(None)
    if isinstance(side, str) and re.fullmatch(r"\d{4}-\d\d-\d\d([ T][\d:.]+)?", side):
        return pd.Timestamp(side)
    raise ValueError("a time is compared with a date in quotes, such as '2024-03-01 06:00'")


def _as_numbers(side: Any) -> Any:
    if isinstance(side, float) or (isinstance(side, pd.Series) and side.dtype.kind == "f"):
        return side
    if isinstance(side, pd.Series):
        numbers = pd.to_numeric(
            _as_texts(side).map(lambda text: _TRUTHS.get(str(text).lower(), text)), errors="coerce"
        )
        if numbers.count():
            return numbers
    elif _NUMBER.fullmatch(side):
        return float(side)
    raise ValueError("one is a number, and the other is text")


def _as_texts(side: Any) -> Any:
    return side if isinstance(side, str) else side.astype(object)
