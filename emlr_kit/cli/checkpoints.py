"""Where a stream has got to, saved in one file with what it has learned there."""

import hashlib
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from emlr_kit.cli.console import count, say
from emlr_kit.cli.records import Record, Source
from emlr_kit.loading import load
from emlr_kit.stream.regressor import OnlineEMLR

Waiting = tuple[dict[str, Any], float]  # a row, and its label or NaN
_KEY = "emlr stream"


@dataclass
class Progress:
    """The position in a file, and the rows whose labels are not yet due."""

    records: int = 0
    first: str = ""  # a digest of the file's first record, by which it is known again
    digest: str = ""  # of all its records so far
    decimal: str | None = None
    waiting: deque[Waiting] = field(default_factory=deque)

    @classmethod
    def of(cls, online: OnlineEMLR) -> Self:
        saved = online.notes.get(_KEY, {})
        return cls(**{**saved, "waiting": deque(saved.get("waiting", ()))})

    def save(self, online: OnlineEMLR, path: Path) -> None:
        online.notes[_KEY] = vars(self)
        online.save(path)

    def advance(self, record: Record) -> None:
        self.digest = _digest(self.digest, record)
        self.first = self.first or self.digest
        self.records += 1

    def catch_up(self, source: Source) -> None:
        """Skip the records of this file that are already learned, making sure they are the same."""
        if not (self.records and source.head):
            return
        if _digest("", source.head[0]) != self.first:
            say("This is another file than the checkpoint's, so it is read from the top.")
            self.records, self.first, self.digest, self.decimal = 0, "", "", None
            return
        digest = ""
        for _, record in zip(range(self.records), source.records, strict=False):
            digest = _digest(digest, record)
        if digest != self.digest:
            raise ValueError(
                f"The file's first {count(self.records, 'row')} differ from those that the "
                "checkpoint has learned. Restore them, or use a new checkpoint."
            )
        say(f"Resuming after {count(self.records, 'row')}.")


def resume_or_start(
    model: Path, checkpoint: Path | None, forgetting: float | None, coverage: float | None
) -> OnlineEMLR:
    online = load(model)
    if not isinstance(online, OnlineEMLR):
        online = OnlineEMLR(online, forgetting or "auto", coverage=coverage or 0.9)
    if not online.is_frozen:
        raise ValueError(f"{model} is still warming up, and has no tree yet.")
    if checkpoint is not None and checkpoint.exists():
        origin, online = _fingerprint(online), load(checkpoint)
        if not isinstance(online, OnlineEMLR) or _fingerprint(online) != origin:
            raise ValueError(
                f"{checkpoint} is no checkpoint of {model}. Choose another name, or remove it."
            )
    for option, asked, saved in (
        ("--forgetting", forgetting, online.forgetting),
        ("--interval", coverage, online.coverage),
    ):
        if asked not in (None, saved):
            raise ValueError(
                f"The saved stream has {option} {saved}, which cannot change to {asked}."
            )
    return online


def _fingerprint(online: OnlineEMLR) -> tuple[Any, ...]:
    model = online._batch.model_
    return model.columns, model.level.tobytes(), model.slopes.tobytes()


def _digest(earlier: str, record: Record) -> str:
    return hashlib.blake2b(ascii((earlier, record.cells)).encode(), digest_size=16).hexdigest()
