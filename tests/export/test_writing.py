"""Writing a file by its suffix, and reading a graph back."""

import numpy as np
import pytest

from emlr_kit import OnlineEMLR, to_onnx, to_source, write_export
from emlr_kit.export import SUFFIXES, ExportedGraph
from emlr_kit.export.checking import ExportMismatchError
from tests.plants import regimes


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_target_carries_the_fingerprint(messy_model, suffix, tmp_path):
    path, fingerprint = tmp_path / f"plant{suffix.upper()}", messy_model.model_.fingerprint
    message = write_export(messy_model, path, coverage=0.9, status=True)
    assert fingerprint in message
    assert ("agrees with Python" in message) == (suffix in (".onnx", ".sql"))
    assert (
        path.read_bytes()[:2] == b"PK"
        if suffix == ".xlsx"
        else fingerprint.encode() in path.read_bytes()
    )


def test_a_stream_exports_its_lasting_equations_unless_told_otherwise(regime_model):
    online, (X, y) = OnlineEMLR(regime_model), regimes(400, seed=1)
    online.learn_many(X, y + 3 * np.sin(np.arange(400) / 10))
    lasting, next_row = (online.snapshot(long_term=each).model_ for each in (True, False))
    assert lasting.fingerprint != next_row.fingerprint
    for model, options in ((lasting, {}), (next_row, {"long_term": False})):
        assert ExportedGraph(to_onnx(online, **options)).fingerprint == model.fingerprint
        assert to_source(online, "c", **options) == to_source(model, "c")


def test_a_file_that_fails_its_check_replaces_nothing(regime_model, tmp_path, monkeypatch):
    monkeypatch.setattr("emlr_kit.export.arithmetic.clamp", lambda value, low, high: value)
    for path in (tmp_path / "plant.onnx", tmp_path / "plant.sql"):
        path.write_text("deployed")
        with pytest.raises(ExportMismatchError, match="prediction"):
            write_export(regime_model, path)
        assert path.read_text() == "deployed"


def test_refusals(regime_model, tmp_path):
    with pytest.raises(ValueError, match=r"one of \.onnx, \.c, \.sql, \.xlsx"):
        write_export(regime_model, tmp_path / "plant.bin")
    with pytest.raises(ValueError, match=r"float32 applies to \.onnx files, not to \.c"):
        write_export(regime_model, tmp_path / "plant.c", dtype=np.float32)
    write_export(regime_model, tmp_path / "plant.bin", target=".sql")
    with pytest.raises(ValueError, match="not an ONNX graph"):
        ExportedGraph(tmp_path / "plant.bin")
    with pytest.raises(ValueError, match="lacks columns that the model needs: 'air'"):
        ExportedGraph(to_onnx(regime_model)).run(regimes(5)[0].drop(columns="air"))


def test_it_says_when_a_graph_cannot_notice_a_frozen_input(regime_model, tmp_path):
    path = tmp_path / "plant.onnx"
    assert "frozen" in write_export(regime_model, path, status=True)
    assert "frozen" not in write_export(OnlineEMLR(regime_model), path, status=True, learning=True)
