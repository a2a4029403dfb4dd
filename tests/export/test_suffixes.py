"""`emlr export` writes ONNX under a name that asks for no format, but under no other."""

import pytest
from click.testing import CliRunner

from emlr_kit.cli import main
from emlr_kit.export import ExportedGraph


def export(model, output):
    model.save(saved := output.with_name("model.emlr"))
    return CliRunner().invoke(main, ["export", str(saved), "-o", str(output)])


@pytest.mark.parametrize("name", ["m.java", "m.py", "m.xls", "m.h", "m.emlr", "m.f90"])
def test_another_formats_suffix_is_refused(regime_model, tmp_path, name):
    result = export(regime_model, tmp_path / name)
    assert result.exit_code == 1 and ".onnx, .c, .sql, .xlsx" in result.stderr
    assert not (tmp_path / name).exists()


@pytest.mark.parametrize("name", ["plant", "plant.bin", "plant.v2", "plant.onnx.tmp", "P.ONNX"])
def test_any_other_name_gets_a_graph(regime_model, tmp_path, name):
    assert export(regime_model, tmp_path / name).exit_code == 0
    assert ExportedGraph(tmp_path / name).fingerprint == regime_model.model_.fingerprint
