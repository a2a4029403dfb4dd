"""Sharing work between threads, and showing its progress."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from joblib import effective_n_jobs
from threadpoolctl import ThreadpoolController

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
        if sizes.sum() <= _ROWS_A_TASK:
            return [slice(None)]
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


class _OneBlasThread:
    """BLAS threads would compete with ours, and round differently for different counts.

    The limit is the process's own: the first of overlapping fits sets it, and the last lifts it.
    """

    def __init__(self) -> None:
        self._lock, self._fits = threading.Lock(), 0
        self._pools: Any = None
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            # Finding the loaded libraries takes longer than a small fit, so it is done once.
            self._pools = self._pools or ThreadpoolController()
            if not self._fits:
                self._limit = self._pools.limit(limits=1, user_api="blas")
            self._fits += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._fits -= 1
            if not self._fits:
                self._limit.restore_original_limits()


_ONE_BLAS_THREAD = _OneBlasThread()


@contextmanager
def start_workers(n_jobs: int | None, verbose: bool) -> Iterator[Workers]:
    with ExitStack() as stack:
        stack.enter_context(_ONE_BLAS_THREAD)
        pool = bar = None
        if (threads := effective_n_jobs(n_jobs)) > 1:
            pool = ThreadPoolExecutor(threads)
            stack.callback(pool.shutdown, cancel_futures=True)
        if verbose:
            layout = "{l_bar}{bar}| {elapsed}<{remaining}"
            from tqdm import tqdm

            bar = stack.enter_context(tqdm(desc="Fitting", total=100, bar_format=layout))
        yield Workers(pool, bar)
