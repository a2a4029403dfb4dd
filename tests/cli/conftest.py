import warnings

import pytest
from click.testing import CliRunner

from emlr_kit.cli import main
from tests.plants import messy


@pytest.fixture
def emlr(tmp_path, monkeypatch):
    """Run a command in a scratch folder. A traceback, or another exit code, fails the test."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        with warnings.catch_warnings():
            result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run


@pytest.fixture
def plant(emlr):
    """A clean table, saved as clean.csv and fitted as model.emlr."""
    X, y = messy(400)
    table = X.drop(columns="one").assign(
        power=y.round(3), fuel=X.fuel.replace({"": "peat", "木": "böhm"})
    )
    table.to_csv("clean.csv", index=False)
    emlr("fit", "clean.csv", "--target", "power", "-o", "model.emlr")
    return table
