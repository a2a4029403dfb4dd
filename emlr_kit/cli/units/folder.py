"""A folder of models: the list of its units, and a safe file name for each."""

import hashlib
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from emlr_kit.storage.files import atomic_write

LIST = "units.json"
MODEL = ".emlr"
# What every file system keeps as it is, and what a shell or a command would not take for more.
_PLAIN = re.compile(r"\w([\w.-]{0,48}\w)?")
_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|com[\d¹²³]|lpt[\d¹²³])(\..*)?")  # on Windows
_READABLE_LETTERS, _DIGEST_BYTES = 32, 6


@dataclass(frozen=True)
class Folder:
    path: Path
    column: str  # that names each row's unit
    stems: dict[str, str]  # by unit: its file's name, without the suffix

    @classmethod
    def open(cls, path: Path) -> Self:
        if not (path / LIST).is_file():
            raise ValueError(f"{path} is a folder with no {LIST}. Make one with `emlr fit --each`.")
        try:
            listed = json.loads((path / LIST).read_bytes())
            column, stems = listed["column"], listed["units"]
            is_sound = isinstance(column, str) and stems and all(map(_is_plain, stems.values()))
        except (ValueError, LookupError, TypeError, AttributeError):
            is_sound = False
        if not is_sound:
            raise ValueError(
                f'{path / LIST} is damaged. It should have a "column", and "units" with the plain '
                "name of a file in that folder for each."
            )
        return cls(path, column, stems)

    def file(self, unit: str, suffix: str = MODEL) -> Path:
        return self.path / (self.stems[unit] + suffix)

    def save_list(self) -> None:
        listed = {"column": self.column, "units": self.stems}
        with atomic_write(self.path / LIST) as file:
            file.write(json.dumps(listed, indent=1, ensure_ascii=False).encode() + b"\n")


def require_folder(path: Path) -> None:
    if path.exists() and not path.is_dir():
        raise ValueError(f"{path} is a file, but each unit's file goes in a folder of that name.")


def stems_of(units: Collection[str]) -> dict[str, str]:
    """Each unit's own name where that is safe, and otherwise its letters with a digest of it."""
    twins = Counter(map(_folded, units))
    kept = {unit for unit in units if _is_plain(unit) and twins[_folded(unit)] == 1}
    taken = set(map(_folded, kept))
    return {unit: unit if unit in kept else _made_up(unit, taken) for unit in units}


def in_order(units: Collection[str]) -> list[str]:
    """With T2 before T10."""
    return sorted(units, key=lambda unit: (re.sub(r"\d+", lambda n: n[0].zfill(20), unit), unit))


def _is_plain(stem: str) -> bool:
    return bool(_PLAIN.fullmatch(stem)) and not _DEVICE.fullmatch(stem)


def _folded(name: str) -> str:
    """The same for two names that Windows or macOS takes for one file."""
    return unicodedata.normalize("NFKC", name).upper().casefold()


def _made_up(unit: str, taken: Collection[str]) -> str:
    letters = re.sub(r"\W+", "_", unit)[:_READABLE_LETTERS]
    stem = f"{letters}-{hashlib.blake2b(unit.encode(), digest_size=_DIGEST_BYTES).hexdigest()}"
    return _made_up(stem, taken) if _folded(stem) in taken else stem
