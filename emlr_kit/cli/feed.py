"""Records as they arrive, with pauses in which a service can checkpoint or stop."""

import queue
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from emlr_kit.cli.records import Record

_PAUSE = 0.1  # seconds


def arrivals(records: Iterator[Record]) -> Iterator[Record | None]:
    """Yield each record, and None whenever none is waiting."""
    box: queue.Queue[Record | Exception | None] = queue.Queue(maxsize=64)

    def read() -> None:
        try:
            for record in records:
                box.put(record)
            box.put(None)
        except Exception as error:
            box.put(error)

    threading.Thread(target=read, daemon=True).start()
    while True:
        if box.empty():
            yield None
        try:
            item = box.get(timeout=_PAUSE)
        except queue.Empty:
            continue
        if isinstance(item, Exception):
            raise item
        if item is None:
            return
        yield item


@contextmanager
def stop_requests() -> Iterator[list[int]]:
    """Collect SIGINT and SIGTERM in a list, so that no row is left half done."""
    received: list[int] = []

    def note(number: int, _: Any) -> None:
        received.append(number)

    earlier = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
