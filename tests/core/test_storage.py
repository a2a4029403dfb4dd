import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from emlr_kit import EMLRRegressor, OnlineEMLR, load, storage
from tests.core.write_samples import what_it_says
from tests.plants import messy

SAMPLES = Path(__file__).with_name("samples")


@pytest.fixture
def saved(messy_model, tmp_path):
    messy_model.save(tmp_path / "model.emlr")
    return tmp_path / "model.emlr"


def test_round_trip(messy_model, saved):
    X, again = messy(seed=1)[0], load(saved)
    assert np.array_equal(again.predict_interval(X), messy_model.predict_interval(X))
    assert np.array_equal(again.feature_importances_, messy_model.feature_importances_)
    assert again.leaves() == messy_model.leaves()
    assert again.summary() == messy_model.summary()
    assert again.get_params() == messy_model.get_params()


def test_degenerate_models_and_numpy_parameters(odd_table, tmp_path):
    X, y = odd_table
    model = EMLRRegressor(max_depth=np.int64(4), split_features=X.columns).fit(X, y)
    model.save(tmp_path / "m")
    assert np.array_equal(load(tmp_path / "m").predict(X), model.predict(X))


@pytest.mark.parametrize("version", range(1, storage.FORMAT_VERSION + 1))
def test_every_released_version_has_samples(version):
    assert len(list(SAMPLES.glob(f"version_{version}/*.emlr"))) >= 4


@pytest.mark.parametrize(
    "path", sorted(SAMPLES.glob("*/*.emlr")), ids=lambda path: f"{path.parent.name}/{path.name}"
)
def test_files_of_every_version_open(path):
    model, kind = load(path), path.stem
    table = pd.read_json(path.with_name("expected.json"), precise_float=True)
    X = table[["temp", "fuel", "pressure", "bypass", "one"]]
    found = model.predict(X) if kind == "batch" else model.predict_many(X)
    # A migrated stream keeps its equations for the next row, but not the season that it had found,
    # which would have moved them for the rows after that.
    rows = slice(1 if path.parent.name == "version_2" and kind in ("stream", "lagged") else None)
    np.testing.assert_allclose(found[rows], table[kind][rows], atol=1e-7)
    np.testing.assert_allclose(found, table[kind], atol=0.1)  # under a third of any leaf's error


@pytest.mark.parametrize(
    "path", sorted(SAMPLES.glob("*/dated/plant.emlr")), ids=lambda path: path.parts[-3]
)
def test_dated_streams_of_every_version_open_whole(path):
    expected = json.loads(path.with_suffix(".json").read_text())
    for name, found in what_it_says(load(path), expected["rows"]).items():
        if name in ("fingerprint", "inputs", "status"):
            assert found == expected[name]
        else:
            np.testing.assert_allclose(found, expected[name], rtol=1e-6, atol=1e-7)


def test_every_truncation_is_refused(saved):
    whole = saved.read_bytes()
    for length in range(2, len(whole), 97):
        saved.write_bytes(whole[:length])
        with pytest.raises(storage.ModelFileError, match="truncated or damaged"):
            load(saved)


def test_a_flipped_byte_is_refused_or_harmless(messy_model, saved):
    whole, refused = saved.read_bytes(), 0
    for at in range(2, len(whole), 53):
        saved.write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        try:
            assert load(saved).leaves() == messy_model.leaves()
        except storage.ModelFileError:
            refused += 1
    assert refused > 50


def test_foreign_and_newer_files_are_refused(tmp_path):
    (tmp_path / "text").write_text("a,b\n1,2\n")
    (tmp_path / "empty").touch()
    np.savez(tmp_path / "arrays.npz", a=[1])
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match="not an emlr_kit model"):
            load(path)
    with zipfile.ZipFile(tmp_path / "newer", "w") as archive:
        archive.writestr("header.json", json.dumps({"format": "emlr_kit", "version": 99}))
    with pytest.raises(ValueError, match=r"version 99.*upgrade"):
        load(tmp_path / "newer")


def test_a_pickle_inside_is_not_opened(saved):
    with zipfile.ZipFile(saved, "a") as archive, archive.open("extra.npy", "w") as member:
        np.save(member, np.array([{}]), allow_pickle=True)
    with pytest.raises(ValueError, match="allow_pickle"):
        load(saved)


def test_a_tree_that_points_outside_itself_is_refused(messy_model, saved):
    model = messy_model.model_
    broken = replace(model, tree=replace(model.tree, left=model.tree.left * 50))
    messy_model.with_model(broken).save(saved)
    with pytest.raises(ValueError, match="do not form a tree"):
        load(saved)


def test_a_failed_save_leaves_the_old_file(messy_model, saved):
    before, online = saved.read_bytes(), OnlineEMLR(messy_model)
    online.notes["not JSON"] = object()
    with pytest.raises(TypeError):
        online.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_saving_again_keeps_the_permissions(messy_model, saved):
    saved.chmod(0o600)
    messy_model.save(saved)
    assert saved.stat().st_mode & 0o777 == 0o600
