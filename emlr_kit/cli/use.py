"""The commands that use a saved model as it is: show, predict, export and report."""

import io
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from emlr_kit.batch.regressor import EMLRRegressor
from emlr_kit.cli import console
from emlr_kit.cli.console import CsvOutput, count, say
from emlr_kit.cli.options import ReadOptions
from emlr_kit.cli.table import DataTable
from emlr_kit.core.files import atomic_write
from emlr_kit.core.model import Model
from emlr_kit.loading import load

if TYPE_CHECKING:
    from emlr_kit.stream.regressor import OnlineEMLR


def show(model: Path, exact: bool, long_term: bool) -> None:
    loaded = load(model)
    console.show(_present(loaded, long_term).summary(None if exact else 6))
    if not isinstance(loaded, EMLRRegressor):
        console.show(f"\n{loaded.health()}")


def predict(
    model: Path,
    data: str,
    keep: tuple[str, ...],
    interval: float | None,
    output: Path | None,
    reading: ReadOptions,
) -> None:
    estimator = _present(load(model))
    table = _read(estimator, data, keep, reading)
    table.require(keep, "--keep")
    X = table.features(estimator.model_.columns)
    results = [estimator.predict(X), estimator.apply(X)]
    if interval is not None:
        results.extend(estimator.predict_interval(X, interval).T)
    columns = [each.tolist() for each in (*results, *(table.cells[name] for name in keep))]

    def write(csv: CsvOutput) -> None:
        csv.write(output_header(keep, interval))
        for row in zip(*columns, strict=True):
            csv.write(row)
        csv.flush()

    if output is None:
        write(CsvOutput())
    else:
        with atomic_write(output) as file:
            write(CsvOutput(text := io.TextIOWrapper(file, "utf-8", newline="")))
            text.detach()


def export(
    model: Path,
    output: Path,
    float32: bool,
    portable: bool,
    long_term: bool,
    interval: float | None,
) -> None:
    dtype = np.float32 if float32 else np.float64
    probes = publish(
        _present(load(model), long_term).model_,
        output,
        dtype=dtype,
        portable=portable,
        coverage=interval,
    )
    say(f"Wrote {output}. onnxruntime agrees with Python on {count(probes, 'probe row')}.")


def report(model: Path, data: str, output: Path, reading: ReadOptions) -> None:
    from emlr_kit.widgets.page import write_page
    from emlr_kit.widgets.scene import Scene

    estimator = _present(load(model))
    table, target = _read(estimator, data, (), reading), estimator.model_.target
    y = table.numbers(target) if target in table.names else None
    scene = Scene(estimator.model_, table.features(estimator.model_.columns), y)
    write_page(scene, output)
    say(f"Wrote {output}. It holds the model and the {count(len(scene.shown), 'row')} shown.")


def publish(model: Model, path: Path, **options: Any) -> int:
    """Write an ONNX file only if it passes its check. Returns the number of probe rows."""
    from emlr_kit.export import to_onnx
    from emlr_kit.export.checking import check_export

    proto = to_onnx(model, **options)
    probes = check_export(model, proto)
    with atomic_write(path) as file:
        file.write(proto.SerializeToString())
    return probes


def output_header(keep: Collection[str], interval: float | None) -> list[str]:
    results = ["prediction", "leaf", *(() if interval is None else ("lower", "upper"))]
    return results + [f"input_{name}" if name in results else name for name in keep]


def with_saved_codes(reading: ReadOptions, estimator: EMLRRegressor) -> ReadOptions:
    return replace(reading, na=(*reading.na, *estimator.notes_.get("na", ())))


def _present(loaded: "EMLRRegressor | OnlineEMLR", long_term: bool = False) -> EMLRRegressor:
    return loaded if isinstance(loaded, EMLRRegressor) else loaded.snapshot(long_term)


def _read(
    estimator: EMLRRegressor, data: str, also: Collection[str], reading: ReadOptions
) -> DataTable:
    model = estimator.model_
    return DataTable(
        data, [*model.columns.features, model.target, *also], with_saved_codes(reading, estimator)
    )
