"""A stream's file: its schema, what is refused, and older files."""

import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from emlr_kit import EMLRRegressor, OnlineEMLR, load, storage, to_onnx
from tests.plants import messy, replay
from tests.seeds import seeds
from tests.stream import write_version_2
from tests.stream.plants import run_late, running, slow_plant

SAMPLES = Path(__file__).with_name("samples")
MANUALS = [Path(__file__).parents[2] / "docs" / f for f in ("file-format.md", "stream-file.md")]


def busy_stream(model, forgetting="auto"):
    """With something in every part of the file."""
    X, y = messy(200, seed=1)
    X.loc[::3, "fuel"] = "peat"
    online = OnlineEMLR(model, forgetting, key="time")
    online.replay(X, y, delay=5)
    return online


def places(document, path=()):
    for key, value in document.items():
        if isinstance(value, dict) and key not in ("notes", "parameters", "left_out", "unused"):
            yield from places(value, (*path, key))
        else:
            yield document, key, "/".join((*path, key))


@pytest.mark.parametrize("every", [1, 24])
def test_a_small_stream_has_a_small_file(running_model, every, tmp_path):
    online = OnlineEMLR(running_model)
    run_late(online, *running(10_000, seed=1), delay=24, every=every)
    online.save(tmp_path / "m")
    assert (tmp_path / "m").stat().st_size < 80_000


def test_its_present_equations_are_an_ordinary_model(messy_model, tmp_path):
    online = busy_stream(messy_model)
    online.save(tmp_path / "m")
    with storage.read_archive(tmp_path / "m") as saved:
        model = storage.read_model(saved.section("model"))
    assert (
        model.fingerprint == online.snapshot().model_.fingerprint != messy_model.model_.fingerprint
    )


@seeds(2)
@pytest.mark.parametrize("key", [None, "time"])
def test_resuming_at_any_moment_is_bit_for_bit(slow_model, key, seed, tmp_path):
    X, y = slow_plant(700, seed)
    X, rng = X.round(1).assign(time=X.index), np.random.default_rng(seed)
    y[300:330], y[400:410] = 0.0, 9999.0
    rows, kept = X.to_dict("records"), OnlineEMLR(slow_model, key=key)
    resumed = kept.clone()
    for now in range(30, 700):
        due = now - rng.integers(30)
        calls = [("predict_one", rows[now])]
        calls += [("predict_many", X[:5].drop(columns="time") + 1)] * (rng.random() < 0.05)
        calls += [("predict_one", rows[due])] * (rng.random() < 0.2)
        noisy = rows[due] | {"air": rows[due]["air"] + 0.05 * (rng.random() < 0.3)}
        calls += [("learn_one", noisy, y[due])] * rng.integers(3)
        for method, *arguments in calls:
            assert np.array_equal(*(getattr(each, method)(*arguments) for each in (kept, resumed)))
            if rng.random() < 0.01:
                resumed.save(tmp_path / "m")
                resumed = load(tmp_path / "m")
    assert resumed.health() == kept.health()


def test_labels_that_wait_are_saved(messy_model, tmp_path):
    online = busy_stream(messy_model)
    online.save(tmp_path / "m")
    resumed, X = load(tmp_path / "m"), messy(50, seed=2)[0].drop(columns="time")
    for each in (online, resumed):
        each.learn_waiting()
    assert resumed.predict_many(X).equals(online.predict_many(X))
    assert str(resumed.health()) == str(online.health())
    assert resumed.health().rows_seen == 200


def test_a_counter_can_be_added_or_dropped(messy_model, tmp_path):
    document = busy_stream(messy_model).to_document()
    del document["stream"]["health"]["wild_inputs"]
    document["stream"]["health"]["not_yet_invented"] = 3
    storage.write_archive(tmp_path / "m", document)
    assert load(tmp_path / "m").health().rows_seen == 196


@pytest.mark.parametrize("forgetting", ["auto", 0.99])
def test_every_value_is_checked(messy_model, forgetting):
    document = busy_stream(messy_model, forgetting).to_document()
    may_be_missing = (
        "ledger/values",
        "backlog/rows",
        "backlog/labels",
        "backlog/known",
        "arx/season_",
        "alarms/raised",
        "alarms/spells",
        "alarms/latest",
    )
    for holder, key, path in list(places(document["stream"])):
        if path.startswith("batch/"):
            continue
        sound = holder[key]
        if not isinstance(sound, np.ndarray):
            spoilt = [("text",), np.nan]
        else:
            spoilt = [np.zeros((*sound.shape, 2), sound.dtype), sound.astype(str)]
            if sound.dtype.kind == "f" and sound.size and not path.startswith(may_be_missing):
                spoilt.append(sound * np.nan)
        for holder[key] in spoilt:
            with pytest.raises(ValueError, match=key):
                OnlineEMLR.__new__(OnlineEMLR).__setstate__(document)
        holder[key] = sound


@pytest.mark.parametrize(
    ("part", "key", "value"),
    [
        ("ledger", "rows", 3),
        ("ledger", "newest_labelled", 2**40),
        ("backlog", "numbers", np.full(4, 10**6)),
        ("gates", "residual", 0.0),
        ("health", "rows", 0),
        ("parameters", "coverage", 90),
    ],
)
def test_values_that_cannot_be_are_refused(messy_model, part, key, value, tmp_path):
    document = busy_stream(messy_model).to_document()
    document["stream"][part][key] = value
    storage.write_archive(tmp_path / "m", document)
    with pytest.raises(storage.ModelFileError):
        load(tmp_path / "m")


@pytest.mark.parametrize("forgetting", ["auto", 0.99])
def test_the_manual_names_all_that_is_saved(messy_model, forgetting):
    named = set(re.findall(r"`(\w+)`", "".join(each.read_text("utf-8") for each in MANUALS)))
    saved = {key for _, key, _ in places(busy_stream(messy_model, forgetting).to_document())}
    assert sorted(saved - named) == []


def test_a_wide_stream_saves_no_large_array_compressed_or_unused(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(500, 400))).add_prefix("c")
    online = OnlineEMLR(EMLRRegressor.classic(1000).fit(X, X.c0))
    online.replay(X[:50], X.c0[:50], delay=5)
    online.save(tmp_path / "m")
    members = zipfile.ZipFile(tmp_path / "m").infolist()
    assert sum(each.file_size for each in members if each.compress_type) < 1_000_000
    assert (tmp_path / "m").stat().st_size < 12 * 8 * 400**2


@pytest.mark.parametrize("kind", ["auto", "fixed", "service", "warming"])
def test_version_1_goes_on_as_it_would_have(kind):
    """The samples had 300 rows of this stream from release 0.1.0, which also gave the figures."""
    expected = json.loads((SAMPLES / "version_1.json").read_text())[kind]
    online, (X, y) = load(SAMPLES / f"version_1_{kind}.emlr"), slow_plant(1300, seed=1)
    y += 3 + X.air
    health = online.health()
    assert [health.rows_seen, health.rows_skipped, health.wild_labels] == expected["counts"]
    assert online.notes == expected["notes"]
    if kind != "warming":
        slopes = online.snapshot().model_.slopes
        np.testing.assert_allclose(slopes, expected["lasting slopes"], atol=1e-9)
    if kind == "service":
        predicted = online.replay(X[300:], y[300:], delay=24).prediction
        assert online.health().unplaced_labels == 0
    else:
        predicted, rows = [], X.to_dict("records")
        for now in range(300, 1300):
            predicted.append(online.predict_one(rows[now]))
            online.learn_one(rows[now - 23], y[now - 23])
    assert online.health().rows_seen == expected["counts"][0] + 1000
    errors = np.abs(predicted - y[300:])
    assert errors[:100].mean() < 1.15 * expected["first errors"]
    assert errors.mean() < 1.05 * expected["errors"]
    assert to_onnx(online).graph.node


@pytest.mark.parametrize("kind", write_version_2.DELAYS)
def test_version_2_goes_on_as_it_would_have(kind):
    expected = json.loads((SAMPLES / "version_2.json").read_text())[kind]
    online = load(SAMPLES / f"version_2_{kind}.emlr")
    known = write_version_2.what_it_knows(online)
    np.testing.assert_allclose(known.pop("present"), expected["present"], atol=1e-9)
    assert known.items() <= expected.items()

    found = write_version_2.later_errors(online, kind)
    assert found["first errors"] < 1.15 * expected["first errors"]
    assert found["errors"] < 1.05 * expected["errors"]
    assert online.health().rows_seen == expected["counts"][0] + write_version_2.SAVED_AT
    assert online.health().unplaced_labels == 0


@seeds(2)
@pytest.mark.parametrize("forgetting", ["auto", 0.99])
@pytest.mark.parametrize("learner", [None, {"name": "adaptive", "version": 99}])
def test_a_learner_that_is_not_known_starts_from_the_saved_equations(
    running_model, forgetting, learner, seed, tmp_path
):
    X, y = running(3000, seed, correlation=0.9)
    y += 5 + 3 * X.air
    kept = OnlineEMLR(running_model, forgetting)
    kept.replay(X[:2000], y[:2000], delay=3)
    document = kept.to_document()
    document["stream"]["learner"] = learner
    storage.write_archive(tmp_path / "m", document)
    resumed = load(tmp_path / "m")

    for long_term in (True, False):
        ours, theirs = (each.snapshot(long_term).predict(X) for each in (resumed, kept))
        np.testing.assert_allclose(ours, theirs, atol=1e-9)
    ours, theirs = (
        np.abs(each.replay(X[2000:], y[2000:], delay=3).prediction - y[2000:])
        for each in (resumed, kept)
    )
    assert ours[:100].mean() < 1.15 * theirs[:100].mean()
    assert ours.mean() < 1.05 * theirs.mean()


@seeds(2)
def test_an_arx_model_that_is_not_known_is_learned_again(running_model, seed):
    X, y = running(6000, seed, correlation=0.9)
    kept = OnlineEMLR(running_model)
    kept.replay(X[:2000], y[:2000], delay=3)
    document = kept.to_document()
    document["stream"]["arx"] = {"version": 99}
    resumed = OnlineEMLR.from_document(storage.Section(document))
    ours, theirs = (
        np.abs(each.replay(X[2000:], y[2000:], delay=3).prediction - y[2000:]).mean()
        for each in (resumed, kept)
    )
    assert ours < 1.05 * theirs


def test_a_warm_up_with_damaged_rows_is_refused(tmp_path):
    online = OnlineEMLR()
    replay(online, *running(10, seed=1))
    document = online.to_document()
    document["stream"]["warm_up"]["rows"][3]["label"] = "high"
    storage.write_archive(tmp_path / "m", document)
    with pytest.raises(storage.ModelFileError, match="label"):
        load(tmp_path / "m")
