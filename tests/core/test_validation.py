"""A model file that is whole as a zip archive, but wrong inside, is refused at load."""

import io
import json
import tracemalloc
import zipfile

import numpy as np
import pytest

from emlr_kit import ModelFileError, load


@pytest.fixture(scope="module")
def members(messy_model, tmp_path_factory):
    messy_model.save(path := tmp_path_factory.mktemp("whole") / "model.emlr")
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def written(members, path, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def as_member(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def test_each_array_is_checked(members, tmp_path):
    assert load(written(members, tmp_path / "m")).n_leaves_ > 1
    for name in (name for name in members if name.endswith(".npy")):
        array = np.load(io.BytesIO(members[name]))
        wrong = [array[None], array.astype(complex), np.zeros((), array.dtype)]
        wrong += [array.ravel()[:1]] if array.size > 1 and "category_left" not in name else []
        wrong += [array * np.nan] if array.size and array.dtype == float else []
        for each in wrong:
            with pytest.raises(ModelFileError, match=name[:-4]):
                load(written(members | {name: as_member(each)}, tmp_path / "m"))
        with pytest.raises(ModelFileError, match=name[:-4]):
            load(written({key: members[key] for key in members if key != name}, tmp_path / "m"))


def places(fields, path=()):
    for key, value in fields.items() if isinstance(fields, dict) else enumerate(fields):
        yield (*path, key)
        if isinstance(value, dict | list):
            yield from places(value, (*path, key))


def test_each_header_field_is_checked(members, tmp_path):
    for *path, key in places(json.loads(members["header.json"])):
        header = section = json.loads(members["header.json"])
        for step in path:
            section = section[step]
        section[key] = [[{}]] if isinstance(section[key], dict | None) else {"of": "another type"}
        if key != "written_by":
            with pytest.raises(ModelFileError):
                load(written(members | {"header.json": json.dumps(header)}, tmp_path / "m"))


def test_a_byte_flipped_at_the_start_of_a_large_member(members, tmp_path):
    name = "model/information.npy"
    for at in range(128):
        flipped = bytearray(members[name] + bytes(10_000))
        flipped[at] ^= 0x55
        with pytest.raises(ModelFileError):
            load(written(members | {name: flipped}, tmp_path / "m"))


@pytest.mark.parametrize(
    "name", ["model/slopes", "model/tree/feature", "model/tree/category_left", "model/outliers"]
)
@pytest.mark.parametrize("present", [True, False])
def test_a_huge_array_is_refused_before_it_is_read(members, tmp_path, name, present):
    array = np.load(io.BytesIO(members[f"{name}.npy"]))
    count = 2**26 // array.itemsize if present else 2**40
    layout = {"descr": array.dtype.str, "fortran_order": False, "shape": (count,)}
    np.lib.format.write_array_header_1_0(header := io.BytesIO(), layout)
    huge = {f"{name}.npy": header.getvalue() + bytes(2**26 if present else 8)}
    path = written(members | huge, tmp_path / "m", zipfile.ZIP_DEFLATED)
    tracemalloc.start()
    with pytest.raises(ModelFileError, match=name):
        load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**23
