import io
import shutil
import warnings

import pandas as pd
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


@pytest.fixture(scope="session")
def fitted_plant(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plant")
    X, y = messy(400)
    table = X.drop(columns="one").assign(
        power=y.round(3), fuel=X.fuel.replace({"": "peat", "木": "böhm"})
    )
    table.to_csv(folder / "clean.csv", index=False)
    arguments = "fit", folder / "clean.csv", "--target", "power", "-o", folder / "model.emlr"
    assert (
        CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False).exit_code == 0
    )
    return folder, table


@pytest.fixture
def plant(emlr, fitted_plant):
    """A clean table, saved as clean.csv and fitted as model.emlr."""
    folder, table = fitted_plant
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    return table.copy()


@pytest.fixture
def csv_of(emlr):
    """Run a command, and read what it prints."""
    return lambda *arguments: pd.read_csv(
        io.BytesIO(emlr(*arguments).stdout_bytes), engine="pyarrow"
    )
