"""Terms with memory over a Dask DataFrame, whose partitions are one run of rows.

Each partition needs the memory that those before it leave, so a first pass carries it through.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from emlr_kit.core.arrays import Floats
from emlr_kit.core.columns import Columns
from emlr_kit.core.model import Model

_MODULUS = 2**64  # at which a sum of NumPy's hashes wraps

Reader = Columns | Model  # the columns encode rows, and a model also checks them


class Edge(NamedTuple):
    """What lies before a partition."""

    memory: Floats
    n_rows: int
    digest: int  # the sum of the rows' hashes


def read(reader: Reader, table: pd.DataFrame, memory: Floats | None) -> Any:
    if isinstance(reader, Model):
        return reader.examine(table, memory)
    return reader.encode(table, memory=memory)


def edges(tables: list[Any], reader: Reader, delayed: Callable[..., Any]) -> list[Any]:
    """The delayed edge before each delayed table, and one after the last."""
    chain: list[Any] = [delayed(_first_edge, reader)]
    for table in tables:
        chain.append(delayed(_next_edge, chain[-1], table, reader))
    return chain


def memory_before(table: pd.DataFrame, number: int, known: list[Edge]) -> Floats:
    """A copy of the memory for a partition.

    Dask may have joined neighbouring partitions, which lowers their numbers, so it is known by
    what it holds.
    """
    ends = {(edge.n_rows, edge.digest) for edge in known}
    digest = _digest(table)
    for edge in known[number:]:
        if (edge.n_rows + len(table), (edge.digest + digest) % _MODULUS) in ends:
            return edge.memory.copy()
    raise ValueError(
        "Lags, and the check for a frozen input, need two passes over the rows, but the Dask "
        "DataFrame gave other rows the second time. Persist it first."
    )


def _first_edge(reader: Reader) -> Edge:
    return Edge(reader.empty_memory(), 0, 0)


def _next_edge(edge: Edge, table: pd.DataFrame, reader: Reader) -> Edge:
    read(reader, table, memory := edge.memory.copy())
    digest = (edge.digest + _digest(table)) % _MODULUS
    return Edge(memory, edge.n_rows + len(table), digest)


def _digest(table: pd.DataFrame) -> int:
    return int(np.sum(pd.util.hash_pandas_object(table, index=False).to_numpy()))
