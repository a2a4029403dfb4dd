"""The files that a service writes: claiming them, resuming from one, and when to save."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from emlr_kit.loading import load
from emlr_kit.storage.files import remove_drafts
from emlr_kit.stream.regressor import OnlineEMLR

_WORK_PER_SAVE = 10  # between saves, at least this many times as long as the last one took


@contextmanager
def claimed(path: Path) -> Iterator[None]:
    """Make sure that this process can write a file, and that no other service does."""
    target = path.resolve()
    lock = target.with_name(f".{target.name}.lock")
    with ExitStack() as stack:
        try:
            tempfile.TemporaryFile(dir=target.parent).close()
            stack.enter_context(FileLock(lock, timeout=0))
        except Timeout:
            raise ValueError(
                f"{path} is in use by another `emlr stream`. Stop that first."
            ) from None
        except OSError as error:
            raise ValueError(f"Cannot write {path}: {error.strerror}.") from None
        try:
            remove_drafts(path)
            yield
        finally:
            with suppress(OSError):  # Windows removes it on release
                lock.unlink()


@dataclass
class Schedule:
    """Calls `write` every `seconds`, but less often if it would take over a tenth of the time."""

    write: Callable[[], object]
    seconds: float
    unsaved: int = 0  # rows
    _took: float = 0.0
    _last: float = field(default_factory=time.monotonic)

    def is_due(self) -> bool:
        wait = max(self.seconds, _WORK_PER_SAVE * self._took)
        return self.unsaved > 0 and time.monotonic() - self._last >= wait

    def save(self) -> None:
        start = time.monotonic()
        self.write()
        self._last = time.monotonic()
        self.unsaved = 0
        self._took = self._last - start


def resume_or_start(
    model: Path,
    checkpoint: Path | None,
    forgetting: float | None,
    coverage: float | None,
    key: str | None,
) -> OnlineEMLR:
    online = load(model)
    if not isinstance(online, OnlineEMLR):
        online = OnlineEMLR(online, forgetting or "auto", coverage=coverage or 0.9, key=key)
    if not online.is_frozen:
        raise ValueError(f"{model} is still warming up, and has no tree yet.")
    if checkpoint is not None and checkpoint.exists():
        origin = _origin(online)
        online = load(checkpoint)
        if not isinstance(online, OnlineEMLR) or _origin(online) != origin:
            raise ValueError(
                f"{checkpoint} is no checkpoint of {model}. Choose another name, or remove it."
            )
    for option, asked, saved in (
        ("--forgetting", forgetting, online.forgetting),
        ("--interval", coverage, online.coverage),
        ("--key", key, online.key),
    ):
        if asked not in (None, saved):
            raise ValueError(
                f"The saved stream has {option} {saved}, which cannot change to {asked}."
            )
    return online


def _origin(online: OnlineEMLR) -> tuple[Any, ...]:
    model = online.batch.model_
    return model.columns.features, model.level.tobytes(), model.slopes.tobytes()
