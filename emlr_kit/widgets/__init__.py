"""Jupyter widgets, which need the extra `widgets`, and the report, which does not."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from emlr_kit.core.model import model_of
from emlr_kit.widgets.scene import Scene

if TYPE_CHECKING:
    from emlr_kit.stream.regressor import OnlineEMLR
    from emlr_kit.widgets.explorer import Explorer
    from emlr_kit.widgets.watcher import Watcher

__all__ = ["explore", "watch"]


def explore(
    model: Any, X: Any, y: Any = None, *, time: Any = None, coverage: float = 0.9
) -> "Explorer":
    """Show which leaf each row of X falls in, and why.

    `model` is a fitted `EMLRRegressor`, or an `OnlineEMLR`, whose lasting equations are shown.
    The widget's `selected_leaf` and `selected_rows` (positions in X) can be read, set and observed.

    Rows in time order also get a timeline, on the dates in X's index or columns if it has any.
    `time` may be a date for each row, or True or False to have a timeline or none. `coverage` is
    that of the intervals shown.
    """
    with _needing_the_extra():
        from emlr_kit.widgets.explorer import Explorer
    return Explorer(Scene(model_of(model), X, y, time, coverage))


def watch(
    online: "OnlineEMLR",
    stream: Iterable[tuple[Any, Any]],
    *,
    rows_per_second: float | None = 400,
    playing: bool = True,
) -> "Watcher":
    """Let `online` learn from (x, y) pairs in the background, and show how it is doing.

    Each row is scored before it is learned. With `rows_per_second=None` it runs flat out.
    A model has one run at a time, so this stops any earlier run of `online`.
    """
    with _needing_the_extra():
        from emlr_kit.widgets.watcher import Watcher
    return Watcher(online, stream, rows_per_second, playing)


@contextmanager
def _needing_the_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ImportError(
            f'The widgets need {error.name}. In the emlr_kit folder, run: pip install ".[widgets]"'
        ) from error
