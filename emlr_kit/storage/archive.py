"""A document as a zip archive of a JSON header and NumPy arrays, with no pickle in it."""

import json
import math
import os
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emlr_kit import __version__
from emlr_kit.storage import version_1, version_2
from emlr_kit.storage.document import Document, Section, StoredArray
from emlr_kit.storage.files import PathLike, atomic_write

FORMAT = "emlr_kit"
FORMAT_VERSION = 3

# Each gives a document of the version after its own.
_MIGRATIONS = {1: version_1.migrate, 2: version_2.migrate}
_HEADER = "header.json"
_LARGEST_HEADER = 2**28  # bytes: room for the most categories that a model can have
# Learned floats hardly compress, so a large array would cost a checkpoint seconds for nothing.
_LARGEST_COMPRESSED = 2**20
# What the zip, JSON and NumPy readers raise on damaged bytes, and what `Section` does.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, tokenize.TokenError, SyntaxError, EOFError, OSError),
    *(ArithmeticError, LookupError, RuntimeError, TypeError, ValueError),
)


class ModelFileError(ValueError):
    """A file is not a model that this release can open."""


def write_archive(path: PathLike, document: Document) -> None:
    """Each array becomes a member named by its place, such as model/tree/left.npy."""
    arrays: dict[str, NDArray[Any]] = {}
    header = {"format": FORMAT, "version": FORMAT_VERSION, "written_by": __version__}
    header |= _set_arrays_aside(document, "", arrays)
    with atomic_write(path) as file, zipfile.ZipFile(file, "w", compresslevel=1) as archive:
        archive.writestr(_HEADER, json.dumps(header, indent=1), zipfile.ZIP_DEFLATED)
        for name, array in arrays.items():
            small = array.nbytes <= _LARGEST_COMPRESSED
            archive.compression = zipfile.ZIP_DEFLATED if small else zipfile.ZIP_STORED
            with archive.open(f"{name}.npy", "w", force_zip64=not small) as member:
                portable = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
                np.save(member, portable, allow_pickle=False)


@contextmanager
def read_archive(path: PathLike) -> Iterator[Section]:
    """Open a model file, migrated to this version.

    A fault in its contents that is found inside the block is reported as such.
    """
    name = os.fspath(path)
    with Path(path).open("rb") as file:
        if file.read(2) != b"PK":
            raise ModelFileError(f"{name} is not an emlr_kit model file.")
        try:
            with zipfile.ZipFile(file) as archive:
                document = _read_header(archive, name)
                for member in archive.infolist():
                    if member.filename.endswith(".npy"):
                        _place(document, member.filename[:-4], _describe(archive, member))
                for version in range(document["version"], FORMAT_VERSION):
                    document = _MIGRATIONS[version](Section(document))
                yield Section(document)
        except ModelFileError:
            raise
        except _DAMAGE as error:
            raise ModelFileError(f"{name} is truncated or damaged: {error}") from error


def _set_arrays_aside(fields: Document, folder: str, arrays: dict[str, Any]) -> Document:
    rest = {}
    for key, value in fields.items():
        if isinstance(value, np.ndarray):
            arrays[f"{folder}{key}"] = value
        elif isinstance(value, dict):
            rest[key] = _set_arrays_aside(value, f"{folder}{key}/", arrays)
        else:
            rest[key] = value
    return rest


def _place(document: Document, name: str, array: StoredArray) -> None:
    *folders, key = name.split("/")
    if not folders:
        raise ValueError(f"{name}.npy is no part of a model")
    for folder in folders:
        document = Section({folder: document.setdefault(folder, {})}).get(folder, dict)
    document[key] = array


def _read_header(archive: zipfile.ZipFile, name: str) -> Document:
    header = None
    if _HEADER in archive.namelist():
        if archive.getinfo(_HEADER).file_size > _LARGEST_HEADER:
            raise ValueError("its header is larger than any model's")
        header = json.loads(archive.read(_HEADER))
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise ModelFileError(f"{name} is not an emlr_kit model file.")
    if Section(header).integer("version", low=1) > FORMAT_VERSION:
        raise ModelFileError(
            f"{name} has format version {header['version']}, from a newer emlr_kit. "
            f"This release reads up to version {FORMAT_VERSION}; upgrade emlr_kit to open it."
        )
    return header


def _describe(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> StoredArray:
    """Read an array's shape and type alone, so that a huge one can be refused unread."""
    with archive.open(member) as file:
        version = np.lib.format.read_magic(file)
        readers = np.lib.format.read_array_header_1_0, np.lib.format.read_array_header_2_0
        shape, _, dtype = readers[version != (1, 0)](file)
        if dtype.hasobject:
            raise ValueError(f"{member.filename} holds a pickle, and allow_pickle is off")
        if file.tell() + math.prod(shape) * dtype.itemsize != member.file_size:
            raise ValueError(f"{member.filename} is not as long as its shape, {shape}, needs")

    def read() -> NDArray[Any]:
        with archive.open(member) as file:  # reading to its end checks its checksum
            return np.lib.format.read_array(file, allow_pickle=False)

    return StoredArray(shape, dtype, read, member.file_size / member.compress_size)
