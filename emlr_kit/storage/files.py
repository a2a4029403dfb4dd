"""Writing a file so that it is whole or not there."""

import glob
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` only if the block ends without an error."""
    target = Path(path).resolve()  # write through a symbolic link, not over it
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot write {os.fspath(path)}: it is not a regular file.")
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.draft")
    try:
        file = draft.open("xb")
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
    try:
        with file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def remove_drafts(path: Path) -> None:
    """Remove what a process left behind when it was killed while writing `path`."""
    target = path.resolve()
    for draft in target.parent.glob(f".{glob.escape(target.name[:50])}.????????.draft"):
        draft.unlink(missing_ok=True)
