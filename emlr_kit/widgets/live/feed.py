"""The user's stream of (x, y) pairs, read one item at a time."""

import reprlib
import threading
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

END = object()  # None will not do, since a stream may hold it
_WHAT_TO_PASS = (
    'For a DataFrame X and labels y, pass zip(X.to_dict("records"), y), with any dates in a column.'
)


class Feed:
    """An item stays here until it is dropped, so none is lost to a pause or to a change of run."""

    def __init__(self, stream: Iterable[Any]) -> None:
        is_table = hasattr(stream, "columns") or isinstance(stream, np.ndarray | pd.Series)
        if is_table or isinstance(stream, str | Mapping) or not isinstance(stream, Iterable):
            kind = type(stream).__name__
            raise TypeError(f"watch needs (x, y) pairs, but got a {kind}. {_WHAT_TO_PASS}")
        self.items = iter(stream)
        self.taken = 0  # items that have been dropped
        self._held: list[Any] = []
        self._reading = threading.Lock()

    def peek(self) -> Any:
        """The next item, or END. It waits for as long as the stream does."""
        with self._reading:
            if not self._held:
                self._held.append(next(self.items, END))
            return self._held[0]

    def drop(self) -> None:
        self._held.clear()
        self.taken += 1


def as_pair(item: Any) -> tuple[Any, Any]:
    is_pair = isinstance(item, tuple | list) and len(item) == 2
    if not is_pair or item[0] is None or np.isscalar(item[0]):
        advice = "" if item is None else f" {_WHAT_TO_PASS}"
        raise TypeError(f"Expected an (x, y) pair, but got {reprlib.repr(item)}.{advice}")
    return item[0], item[1]
