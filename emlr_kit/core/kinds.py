"""Judging what a column holds."""

from collections.abc import Collection, Sequence
from typing import Literal

import numpy as np
import pandas as pd

from emlr_kit.core.arrays import Ints
from emlr_kit.core.tables import Table

Kind = Literal["numbers", "categories", "dates or times", "an identifier"]

MAX_CATEGORIES = 10_000
# Up to this many strings of digits are codes, such as "01" and "02". More are a measurement.
_MOST_CODES = 20
_DISTINCT_SHARE = 0.9  # an identifier may repeat now and then, as a time does when clocks go back


def judge(table: Table, position: int, na_labels: Collection[str] = ()) -> Kind:
    """The kind of a column, leaving its missing-value codes aside.

    Raises ValueError for numbers that are stored as text or mixed with it, and for too many
    categories.
    """
    stored = table.kind(position)
    if stored in ("number", "time"):
        return "numbers" if stored == "number" else "dates or times"
    name, (codes, labels) = table.names[position], table.labels(position)
    counts = np.bincount(codes[codes >= 0], minlength=len(labels))
    known = [at for at, label in enumerate(labels) if label not in na_labels]
    has_codes, labels, counts = len(known) < len(labels), [labels[k] for k in known], counts[known]
    if stored == "text" and labels:
        is_number = pd.to_numeric(pd.Series(labels), errors="coerce").notna().to_numpy()
        measured = is_number.sum() > _MOST_CODES or table.has_number_cells(position)
        if has_codes and is_number.all():  # only the codes kept it from being read as numbers
            return "numbers"
        if measured and max(is_number.mean(), counts[is_number].sum() / counts.sum()) > 0.5:
            odd = "as text" if is_number.all() else f"and also {labels[is_number.argmin()]!r}"
            raise ValueError(
                f"Column {name!r} holds numbers {odd}. Convert it with pandas.to_numeric, "
                "name the odd values in na_values, or name the column in categorical_features."
            )
    check_categories(name, labels)
    return "an identifier" if stored == "text" and never_repeats(counts) else "categories"


def never_repeats(counts: Ints) -> bool:
    """Whether text with these counts of its values is an identifier or a timestamp."""
    return bool(len(counts) > max(_MOST_CODES, _DISTINCT_SHARE * counts.sum()))


def check_categories(name: str, labels: Sequence[str]) -> None:
    if len(labels) > MAX_CATEGORIES:
        raise ValueError(
            f"Column {name!r} has {len(labels):,} categories, and the limit is "
            f"{MAX_CATEGORIES:,}. Drop it if it is an identifier, or group its rare values."
        )
