"""The C file against Python, compiled with every warning as an error."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest

from emlr_kit import EMLRRegressor, to_source
from tests.export.models import assert_agrees, awkward_model, full_model, hard_table, with_unused
from tests.random_models import random_model
from tests.seeds import seeds

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="Install a C compiler.")
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Werror"]


def build(source, folder, *flags):
    (folder / "model.c").write_text(source, "ascii")
    command = ["cc", *STRICT, "-O2", "-shared", "-fPIC", "model.c", "-o", "model.so", *flags]
    subprocess.run(command, cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "model.so"))


def assert_parity(model, folder, coverage=None, status=False, seed=0, undated=False):
    timed = model.columns.uses_time and not undated
    source = to_source(model, "c", coverage=coverage, status=status)
    library = build(source, folder, *["-lm"] * (coverage is not None or model.columns.uses_time))
    evaluate = library.emlr_evaluate_at if timed else library.emlr_evaluate
    fields = {"prediction": ctypes.c_double, "leaf": ctypes.c_long}
    fields |= {} if coverage is None else {"lower": ctypes.c_double, "upper": ctypes.c_double}
    fields |= {"status": ctypes.c_int} if status else {}
    evaluate.restype = type("Result", (ctypes.Structure,), {"_fields_": list(fields.items())})

    table, columns, results = hard_table(model, seed), model.columns, []
    table = table.drop(columns=columns.clock.name) if undated else table
    state = (ctypes.c_double * (len(model.empty_memory()) + 1))()
    for row in table.to_dict("records"):
        numbers = [row.get(name, 1e9) for name in columns.numeric_columns]
        texts = [row.get(name, "ignored") for name in columns.category_columns]
        texts = [None if text is None else text.encode() for text in texts]
        arguments = [state] if columns.has_memory else []
        arguments += [ctypes.c_double(row[columns.clock.name])] if timed else []
        arguments += [(ctypes.c_double * len(numbers))(*numbers)] if numbers else []
        arguments += [(ctypes.c_char_p * len(texts))(*texts)] if texts else []
        results.append(evaluate(*arguments))
    found = {name: np.array([getattr(each, name) for each in results]) for name in fields}
    assert_agrees(model, table, found, coverage)


@seeds(16)
def test_random_models(seed, tmp_path):
    model = full_model(seed, lags=seed >= 11)
    assert_parity(model, tmp_path, [None, 0.9][seed % 2], seed % 3 > 0, seed)


@pytest.mark.parametrize("shape", [{"leaves": 1}, {"leaves": 61, "chain": True}, {"leaves": 2000}])
def test_extreme_shapes(shape, tmp_path):
    assert_parity(random_model(3, numeric=3, categorical=0, **shape), tmp_path)


@pytest.mark.parametrize("everything", [False, True])
def test_degenerate_fits(odd_table, everything, tmp_path):
    model = EMLRRegressor().fit(*odd_table).model_
    assert_parity(model, tmp_path, 0.9 if everything else None, everything)


def test_names_and_categories_stay_text(tmp_path):
    assert_parity(awkward_model(), tmp_path, status=True)


@pytest.mark.parametrize("shape", [{"categorical": 2}, {"categorical": 0}, {"numeric": 0}])
def test_unused_columns_keep_their_places(shape, tmp_path):
    model = with_unused(random_model(3, **{"numeric": 2, "categorical": 1} | shape))
    assert_parity(model, tmp_path, 0.9, status=True)
    assert 'numbers[0]  "spare" is ignored' in to_source(model, "c")


@pytest.mark.parametrize("second_time", ["", "#undef EMLR_DECLARATIONS_ONLY"])
def test_the_file_is_included_twice(second_time, regime_model, tmp_path):
    (tmp_path / "model.c").write_text(to_source(regime_model, "c", status=True))
    include = '#include "model.c"'
    lines = ["#define EMLR_DECLARATIONS_ONLY", include, second_time, include, include]
    (tmp_path / "main.c").write_text("\n".join([*lines, ""]))
    subprocess.run(["cc", *STRICT, "-c", "main.c"], cwd=tmp_path, check=True)
    symbols = subprocess.check_output(["nm", "main.o"], cwd=tmp_path, stderr=subprocess.STDOUT)
    assert (b" T emlr_predict" in symbols) == bool(second_time)


def test_two_models_in_one_program_that_needs_no_library(regime_model, tmp_path):
    lagging = full_model(0, lags=True, categorical=0)
    (tmp_path / "model.c").write_text(to_source(regime_model, "c"))
    (tmp_path / "boiler.c").write_text(to_source(lagging, "c", prefix="boiler"))
    (tmp_path / "main.c").write_text(
        """#include <stdio.h>
        #define BOILER_DECLARATIONS_ONLY
        #include "boiler.c"
        double emlr_predict(const double *x);
        int main(void) {
            const double x[] = {0.2, 0.3, 0.4};
            boiler_state state = {0};
            printf("%.17g %.17g ", emlr_predict(x), boiler_predict(&state, x));
            puts(BOILER_FINGERPRINT);
            return 0;
        }"""
    )
    subprocess.run(["cc", *STRICT, "-c", "model.c", "boiler.c"], cwd=tmp_path, check=True)
    assert b" U " not in subprocess.check_output(["nm", "model.o", "boiler.o"], cwd=tmp_path)
    subprocess.run(["cc", *STRICT, "main.c", "model.o", "boiler.o"], cwd=tmp_path, check=True)
    plain, lagged, fingerprint = subprocess.check_output([tmp_path / "a.out"], text=True).split()
    row = np.array([[0.2, 0.3, 0.4]])
    assert float(plain) == pytest.approx(regime_model.model_.predict(row)[0], 1e-12)
    assert float(lagged) == pytest.approx(lagging.predict(lagging.columns.encode(row[:, :2]))[0])
    assert fingerprint == lagging.fingerprint


def test_refusals(regime_model, tmp_path, capfd):
    with pytest.raises(ValueError, match="prefix must be a C name"):
        to_source(regime_model, "c", prefix="my model")
    with pytest.raises(subprocess.CalledProcessError):
        build(to_source(regime_model, "c"), tmp_path, "-ffast-math")
    assert "without -ffast-math" in capfd.readouterr().err
