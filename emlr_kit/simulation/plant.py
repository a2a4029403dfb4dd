"""What each dated simulation returns."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from emlr_kit.storage.files import atomic_write


@dataclass(frozen=True)
class Plant:
    """A simulated plant: the files that its owner would have, and what really happened.

    `files` has each file's contents by its name. `truth` is indexed by time, and has no faults of
    instruments or loggers in it, so it can be used to check a model.
    """

    files: dict[str, bytes] = field(repr=False)
    truth: pd.DataFrame

    def save(self, folder: str | Path = ".") -> list[Path]:
        """Write the files and return their paths. A file with other contents is never replaced."""
        paths = {Path(folder, name): contents for name, contents in self.files.items()}
        for path, contents in paths.items():
            if path.exists() and path.read_bytes() != contents:
                raise ValueError(f"{path} is already there. Choose another folder.")
        Path(folder).mkdir(parents=True, exist_ok=True)
        for path, contents in paths.items():
            with atomic_write(path) as file:
                file.write(contents)
        return list(paths)


def as_csv(table: pd.DataFrame) -> bytes:
    text: str = table.to_csv(index=False, lineterminator="\n")
    return text.encode()
