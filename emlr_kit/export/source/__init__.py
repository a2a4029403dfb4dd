"""A model as text that people can read: C, SQL, Structured Text, and a spreadsheet's formulas."""

from collections.abc import Sequence
from typing import Any, Literal

from emlr_kit.export.arithmetic import model_to_export
from emlr_kit.export.source.c import c_source
from emlr_kit.export.source.sql import sql_query
from emlr_kit.export.source.structured_text import structured_text


def to_source(
    model: Any,
    language: Literal["c", "sql", "st"],
    *,
    coverage: float | None = None,
    status: bool = False,
    long_term: bool = True,
    table: str | Sequence[str] = "inputs",
    keep: Sequence[str] = (),
    prefix: str = "emlr",
) -> str:
    """Write a fitted `EMLRRegressor`, or a copy of an `OnlineEMLR`, as source code.

    Parameters
    ----------
    language : "c", "sql" or "st"
        One C99 file, one SQL query, or an IEC 61131-3 function block in Structured Text.
    coverage : float or None
        Add `lower` and `upper`, the bounds of `predict_interval` at this coverage.
    status : bool
        Add `status`, which says of each row what `EMLRRegressor.status` does. A function block
        always has it.
    long_term : bool
        For a stream: its lasting equations, or with False those for its next row.
    table : str, or (schema, name)
        SQL only: the table or view that the query reads.
    keep : list of str
        SQL only: columns to pass through, such as a timestamp.
    prefix : str
        C and Structured Text: what its names begin with, so that a program can hold several.

    Examples
    --------
    >>> import sqlite3
    >>> from emlr_kit import EMLRRegressor
    >>> model = EMLRRegressor.classic(10).fit([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0])
    >>> database = sqlite3.connect(":memory:")
    >>> _ = database.execute("CREATE TABLE inputs AS SELECT 1.5 AS x0")
    >>> prediction, leaf = database.execute(to_source(model, "sql")).fetchone()
    >>> round(prediction, 9), leaf
    (4.0, 0)
    >>> database.close()
    """
    if language not in ("c", "sql", "st"):
        raise ValueError(
            f'language must be "c", "sql" or "st", but is {language!r}. '
            "For a workbook, call write_export with a path that ends in .xlsx."
        )
    model = model_to_export(model, long_term)
    if language == "c":
        return c_source(model, coverage, status, prefix)
    if language == "st":
        return structured_text(model, coverage, prefix)
    return sql_query(model, coverage, status, table, [keep] if isinstance(keep, str) else keep)
