"""Bytes as they arrive, with pauses in which a service can checkpoint or stop."""

import queue
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_PAUSE = 0.1  # seconds
_BACKLOG = 64  # chunks, of at most a pipe's capacity each
_STOPS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


def arrivals(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """All that has come since the last call; nothing, after a pause, if none has."""
    box: queue.Queue[bytes | Exception | None] = queue.Queue(_BACKLOG)

    def read() -> None:
        try:
            for chunk in chunks:
                box.put(chunk)
            box.put(None)
        except Exception as error:
            box.put(error)

    threading.Thread(target=read, daemon=True).start()
    while True:
        try:
            items = [box.get(timeout=_PAUSE)]
        except queue.Empty:
            items = [b""]
        items += [box.get() for _ in range(box.qsize())]
        yield b"".join(item for item in items if isinstance(item, bytes))
        if isinstance(items[-1], Exception):
            raise items[-1]
        if items[-1] is None:
            return


@contextmanager
def stop_requests() -> Iterator[list[int]]:
    """Collect the signals that ask to stop in a list, so that no row is left half done."""
    received: list[int] = []

    def note(number: int, _: Any) -> None:
        received.append(number)

    heeded = [number for number in _STOPS if signal.getsignal(number) != signal.SIG_IGN]  # nohup
    earlier = {number: signal.signal(number, note) for number in heeded}
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
