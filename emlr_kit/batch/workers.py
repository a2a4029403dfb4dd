"""Sharing work between threads, and showing its progress."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from joblib import effective_n_jobs
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from emlr_kit.core.arrays import Ints

Item = TypeVar("Item")
Result = TypeVar("Result")

# Python sees Ctrl-C only between kernel calls, so no call is given many more rows than this.
_ROWS_A_TASK = 16_384


class Workers:
    """Runs tasks in order of submission. Results never depend on the number of threads."""

    def __init__(self, pool: ThreadPoolExecutor | None = None, bar: Any = None) -> None:
        self._pool = pool
        self._bar = bar

    def map(self, task: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        items = list(items)
        if self._pool is None or len(items) == 1:
            return [task(item) for item in items]
        return list(self._pool.map(task, items))

    def slices(self, n_rows: int) -> list[slice]:
        return [slice(start, start + _ROWS_A_TASK) for start in range(0, n_rows, _ROWS_A_TASK)]

    def groups(self, sizes: Ints) -> list[slice]:
        """Cut a list of nodes, with these numbers of rows, into runs of similar cost."""
        task = (np.cumsum(sizes) - sizes) // _ROWS_A_TASK
        edges = [0, *(np.flatnonzero(np.diff(task)) + 1).tolist(), len(sizes)]
        return [slice(start, end) for start, end in pairwise(edges)]

    def expect(self, trees: int) -> None:
        if self._bar is not None:
            self._bar.reset(total=100 * trees)

    def advance(self, percent: int) -> None:
        """Record progress, in hundredths of a tree."""
        if self._bar is not None:
            self._bar.update(percent)


@contextmanager
def start_workers(n_jobs: int | None, verbose: bool) -> Iterator[Workers]:
    with ExitStack() as stack:
        # BLAS threads would compete with ours, and round differently for different counts.
        stack.enter_context(_native_pools().limit(limits=1, user_api="blas"))
        pool = bar = None
        if (threads := effective_n_jobs(n_jobs)) > 1:
            pool = ThreadPoolExecutor(threads)
            stack.callback(pool.shutdown, cancel_futures=True)
        if verbose:
            layout = "{l_bar}{bar}| {elapsed}<{remaining}"
            bar = stack.enter_context(tqdm(desc="Fitting", total=100, bar_format=layout))
        yield Workers(pool, bar)


@cache
def _native_pools() -> Any:
    """Finding the loaded libraries takes longer than a small fit, so it is done once."""
    return ThreadpoolController()
