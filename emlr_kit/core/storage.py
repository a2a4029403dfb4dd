"""The model file: a zip archive of a JSON header and NumPy arrays, with no pickle in it."""

import json
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emlr_kit import __version__
from emlr_kit.core.columns import Columns
from emlr_kit.core.files import PathLike, atomic_write
from emlr_kit.core.model import COVERAGES, Model
from emlr_kit.core.tree import Tree

FORMAT = "emlr_kit"
FORMAT_VERSION = 1

Header = dict[str, Any]
Arrays = dict[str, NDArray[Any]]


class ModelFileError(ValueError):
    """A file is not a model that this release can open."""


def write_archive(path: PathLike, header: Header, arrays: Arrays) -> None:
    header = {"format": FORMAT, "version": FORMAT_VERSION, "written_by": __version__, **header}
    with (
        atomic_write(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr("header.json", json.dumps(header, default=_plain, indent=1))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


@contextmanager
def read_archive(path: PathLike) -> Iterator[tuple[Header, Arrays]]:
    """Read a model file. A fault in its contents, found inside the block, is reported as such."""
    name = os.fspath(path)
    with Path(path).open("rb") as file:
        if file.read(2) != b"PK":
            raise ModelFileError(f"{name} is not an emlr_kit model file.")
        try:
            with zipfile.ZipFile(file) as archive:
                header = _read_header(archive, name)
                members = [each for each in archive.namelist() if each.endswith(".npy")]
                yield header, {each[:-4]: _read_array(archive, each) for each in members}
        except ModelFileError:
            raise
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            LookupError,
            OSError,
            RuntimeError,
            TypeError,
            ValueError,
        ) as error:
            raise ModelFileError(f"{name} is truncated or damaged: {error}") from error


def pack_model(model: Model) -> tuple[Header, Arrays]:
    header: Header = {"columns": asdict(model.columns)}
    arrays = {f"tree/{field.name}": getattr(model.tree, field.name) for field in fields(Tree)}
    for field in fields(Model):
        value = getattr(model, field.name)
        if isinstance(value, np.ndarray):
            arrays[f"model/{field.name}"] = value
        elif field.name not in ("columns", "tree"):
            header[field.name] = value
    return header, arrays


def unpack_model(header: Header, arrays: Arrays) -> Model:
    saved = header["columns"]
    columns = Columns(
        names=tuple(saved["names"]),
        numeric=tuple(saved["numeric"]),
        categories={name: tuple(labels) for name, labels in saved["categories"].items()},
        left_out=saved["left_out"],
        named=saved["named"],
    )
    tree = Tree(**members(arrays, "tree"))
    model = Model(**{**header, **members(arrays, "model"), "columns": columns, "tree": tree})
    _check_tree(tree, columns)
    _check_shapes(model)
    return model


def members(arrays: Arrays, folder: str) -> dict[str, Any]:
    """The arrays in one folder of the archive, by their names within it."""
    prefix = f"{folder}/"
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}


def _plain(value: Any) -> Any:
    """JSON for the NumPy, pandas and set values that users pass as parameters."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return dict(value) if isinstance(value, Mapping) else list(value)


def _read_header(archive: zipfile.ZipFile, name: str) -> Header:
    header = json.loads(archive.read("header.json")) if "header.json" in archive.namelist() else {}
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise ModelFileError(f"{name} is not an emlr_kit model file.")
    if header["version"] > FORMAT_VERSION:
        raise ModelFileError(
            f"{name} has format version {header['version']}, from a newer emlr_kit. "
            f"This release reads up to version {FORMAT_VERSION}; upgrade emlr_kit to open it."
        )
    return header


def _read_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    with archive.open(name) as member:
        return np.asarray(np.lib.format.read_array(member, allow_pickle=False), order="C")


def _check_tree(tree: Tree, columns: Columns) -> None:
    """Kernels trust their indices, so a file must not be able to point outside an array."""
    splits = np.flatnonzero(tree.feature >= 0)
    children = np.stack([tree.left[splits], tree.right[splits]])
    sizes = np.array([0] * len(columns.numeric) + list(map(len, columns.categories.values())))
    feature, start = tree.feature[splits], tree.category_start[splits]
    if not (
        np.array_equal(np.sort(children, axis=None), np.arange(1, len(tree.feature)))
        and (children > splits).all()
        and (tree.category_start[tree.feature < 0] < 0).all()
        and np.array_equal(start >= 0, feature >= len(columns.numeric))
        and (start + sizes[feature] <= len(tree.category_left)).all()
    ):
        raise ValueError("its nodes do not form a tree")


def _check_shapes(model: Model) -> None:
    leaves, d, features = model.n_leaves, len(model.columns.numeric), len(model.columns.features)
    shapes = {
        (leaves,): ["level", "n_rows", "noise"],
        (leaves, d): ["centre", "slopes"],
        (leaves, d + 1, d + 1): ["information"],
    }
    expected = {name: shape for shape, names in shapes.items() for name in names} | {
        "input_limits": (2, d),
        "output_limits": (2, leaves),
        "error_quantiles": COVERAGES.shape,
        "spread": (d,),
        "in_equations": (d,),
        "had_missing": (features,),
        "importances": (features,),
    }
    for name, shape in expected.items():
        if getattr(model, name).shape != shape:
            raise ValueError(f"{name} has shape {getattr(model, name).shape}, not {shape}")
