"""A row's key as a 64-bit number, which is the same however the key is written."""

import datetime
import hashlib
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from emlr_kit.core.arrays import Ints
from emlr_kit.core.tables import is_missing, label_of
from emlr_kit.stream.ledger.entries import NO_KEY

_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,18}")
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[-+:.\d Z]*)?")
_DURATION = re.compile(r"(-?\d+ days?,? \+?)?\d+:\d\d:\d\d(\.\d+)?")  # as Python or pandas has it


def key_number(value: Any, digests: Collection[int] = ()) -> int:
    """Times and durations become nanoseconds, whole numbers stay, and other text is hashed.

    `digests` are the keys of rows from format version 2, which hashed a time's text too.
    """
    if type(value) is pd.Timestamp:
        return int(value.value)
    if type(value) is int and abs(value) < -NO_KEY:
        return value
    if is_missing(value):
        return NO_KEY
    text = label_of(value)
    if digests and _digest(text) in digests:
        return _digest(text)
    with suppress(ValueError, OverflowError):  # then it is not a time that nanoseconds can hold
        if isinstance(value, datetime.timedelta | np.timedelta64):
            return int(pd.Timedelta(value).value)
        if isinstance(value, datetime.date | np.datetime64):
            return int(pd.Timestamp(value).value)
        if _ISO_TIME.fullmatch(text):
            return int(pd.Timestamp(text).value)
        if _DURATION.fullmatch(text):
            return _duration(text)
    if _WHOLE.fullmatch(text) and abs(int(text)) < -NO_KEY:
        return int(text)
    return _digest(text)


def key_numbers(values: NDArray[Any], digests: Collection[int] = ()) -> Ints:
    """`key_number` of each value in a column."""
    if values.dtype.kind == "M" or (values.dtype.kind == "m" and not digests):
        return values.astype(f"{values.dtype.kind}8[ns]").astype(np.int64)  # NaT becomes NO_KEY
    if values.dtype.kind == "i":
        return np.array(values, np.int64)
    return np.array([key_number(value, digests) for value in values], dtype=np.int64)


def is_time_key(value: Any) -> bool:
    """Whether a key is a date, as an object or as ISO text."""
    if isinstance(value, str):
        return bool(_ISO_TIME.fullmatch(value))
    return isinstance(value, datetime.date | np.datetime64) and not is_missing(value)


def _duration(text: str) -> int:
    """Python prints minus an hour as "-1 day, 23:00:00", which pandas would read as 47 hours."""
    days, _, clock = text.rpartition(" ")
    whole_days = pd.Timedelta(days=int(days.split()[0]) if days else 0)
    return int((whole_days + pd.Timedelta(clock.lstrip("+"))).value)


def _digest(text: str) -> int:
    digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)
