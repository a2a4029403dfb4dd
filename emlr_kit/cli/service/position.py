"""A service's place in its log, by which each row is learned once however it restarts."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from emlr_kit.cli.console import count, say
from emlr_kit.cli.output import bytes_of, kept, lines_of
from emlr_kit.tables.reader import Rows

_TAIL = 64  # the latest rows, by which the place is found in a log that has been trimmed
_FIELDS = {"rows": int, "first": str, "digest": str, "tail": list, "readings": list}


class Position:
    """The rows of a file that have been taken so far, as digests of their cells."""

    def __init__(self, names: list[str]) -> None:
        self.rows = 0
        self._names = names
        self._first = ""
        self._digest = hashlib.sha256()
        self._tail = deque[str](maxlen=_TAIL)
        self._readings = deque[str](maxlen=_TAIL)

    def advance(self, rows: Rows) -> None:
        if len(rows.values):
            texts = self._texts(rows)
            self._first = self._first or _mark(texts[0].as_py())
            self._digest.update(bytes_of(texts))
            self._tail.extend(texts[-_TAIL:].to_pylist())
            self._readings.extend(_readings(rows.values[-_TAIL:]))
            self.rows += len(texts)

    def document(self) -> dict[str, Any]:
        tails = (list(map(_mark, each)) for each in (self._tail, self._readings))
        values = self.rows, self._first, self._digest.hexdigest(), *tails
        return dict(zip(_FIELDS, values, strict=True))

    def leads(self, saved: Any, log: Iterator[Rows]) -> bool:
        """Whether a log begins with the very rows that the `saved` position has learned."""
        if saved is None:
            return False
        _check(saved)
        for rows in log:
            self.advance(rows.take(np.arange(min(saved["rows"] - self.rows, len(rows.values)))))
            if self.rows >= saved["rows"]:
                break
        return bool(self._digest.hexdigest() == saved["digest"])

    def catch_up(
        self, saved: Any, log: Iterator[Rows], reopen: Callable[[], Iterator[Rows]]
    ) -> Iterator[Rows]:
        """Pass the rows that the `saved` position has learned, and return the rest."""
        _check(saved)
        if (first := next((rows for rows in log if len(rows.values)), None)) is None:
            return log
        log = chain([first], log)
        if _mark(self._texts(first)[0].as_py()) == saved["first"]:
            log = self.skip(log, lambda rows: saved["rows"] - self.rows)
            if self._digest.hexdigest() != saved["digest"]:
                raise changed(saved["rows"])
        elif learned := self._find_place(saved, reopen):
            log = self.skip(log, lambda rows: learned - self.rows)
        else:
            say("This is another file than the checkpoint's, so it is read from the top.")
        return log

    def skip(self, log: Iterator[Rows], learned: Callable[[Rows], int]) -> Iterator[Rows]:
        """`learned` tells how many rows to pass from the start of a block."""
        for rows in log:
            size = len(rows.values)
            passed = min(learned(rows), size)
            self.advance(rows.take(np.arange(passed)))
            if passed < size:
                rest = rows.take(np.arange(passed, size))
                done = rows.block.lines[passed - 1] if passed else 0
                rest.block.problems[:] = [each for each in rest.block.problems if each[0] > done]
                log = chain([rest], log)
                break
        say(f"Resuming after {count(self.rows, 'row')}.")
        return log

    def _find_place(self, saved: dict[str, Any], reopen: Callable[[], Iterator[Rows]]) -> int:
        """By the rows' text; or, in a log that was saved again, by readings that vary enough."""
        texts = (text for rows in reopen() for text in self._texts(rows).to_pylist())
        learned = self._find_tail(saved["tail"], texts)
        if learned or len(set(saved["readings"])) <= _TAIL // 2:
            return learned
        texts = (text for rows in reopen() for text in _readings(rows.values))
        return self._find_tail(saved["readings"], texts)

    def _find_tail(self, tail: list[str], texts: Iterator[str]) -> int:
        """How many rows at the top of a log are the last that were learned."""
        recent = deque[str](maxlen=len(tail))
        known = set(tail)
        ends = []
        shared = set()
        for end, mark in enumerate(map(_mark, texts), 1):
            recent.append(mark)
            if mark in known:
                shared.add(mark)
                ends += [end] * (mark == tail[-1] and list(recent) == tail[-len(recent) :])
        if len(ends) > 1 or (not ends and len(shared) > max(len(known), _TAIL // 2) / 2):
            raise ValueError(
                "The file has rows that the checkpoint has learned, but where they end is not "
                "clear. Restore the log, or use a new checkpoint."
            )
        return ends[0] if ends else 0

    def _texts(self, rows: Rows) -> pa.Array:
        columns = kept(rows.block, self._names)
        return lines_of([pc.ascii_trim_whitespace(each.cast(pa.string())) for each in columns])


def changed(rows: int) -> ValueError:
    return ValueError(
        f"The file's first {count(rows, 'row')} differ from those that the checkpoint has "
        "learned. Restore them, or use a new checkpoint."
    )


def _check(saved: Any) -> None:
    if not (isinstance(saved, dict) and {k: type(v) for k, v in saved.items()} == _FIELDS):
        raise ValueError("The checkpoint's place in its log is damaged.")


def _readings(values: pd.DataFrame) -> list[str]:
    """Each row's inputs and label as they were read, however the file spelt them."""
    return list(map(str, zip(*(values[name].tolist() for name in values), strict=True)))


def _mark(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()
