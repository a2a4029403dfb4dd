"""The commands that present a saved model: show and export."""

import re
from pathlib import Path
from typing import Any

from emlr_kit import storage
from emlr_kit.cli import console
from emlr_kit.cli.console import say
from emlr_kit.cli.inputs import open_model
from emlr_kit.core.dates.clock import TIME_SPELLING
from emlr_kit.core.description import summary
from emlr_kit.core.tables import TABLE_RECIPE

# Suffixes that ask for no format, as in plant, plant.bin, plant.v2 and plant.tmp
_NO_FORMAT = re.compile(r"|\.(bin|pb|model|new|tmp|v?[\d_-]+)")


def show(model: Path, exact: bool, next_row: bool) -> None:
    fitted, _ = open_model(model, next_row)
    console.show(summary(fitted, None if exact else 6))
    console.show(f"\nFingerprint: {fitted.fingerprint}")
    with storage.read_archive(model) as saved:
        is_stream = saved.get("kind", str) == "stream"
    if is_stream:
        from emlr_kit.loading import load

        console.show(f"\n{load(model).health()}")


def export(
    model: Path,
    output: Path,
    float32: bool,
    forgetting: float | None,
    interval: float | None,
    next_row: bool,
    **options: Any,
) -> None:
    from emlr_kit.export import write_export

    if options["learning"]:
        from emlr_kit.cli.service.checkpoints import resume_or_start

        exported: Any = resume_or_start(model, None, forgetting, None, None)
    elif forgetting is not None or options.get("late_labels"):
        option = "--late-labels" if forgetting is None else "--forgetting"
        raise ValueError(f"{option} is for a graph that learns. Add --learning.")
    else:
        exported, needs = open_model(model, next_row)
        options["notes"] = {TIME_SPELLING: needs.spelling, TABLE_RECIPE: needs.recipe}
    options["dtype"] = "float32" if float32 else "float64"
    target = ".onnx" if _NO_FORMAT.fullmatch(output.suffix.lower()) else None
    checked = write_export(exported, output, target=target, coverage=interval, **options)
    say(f"Wrote {output}. {checked}")
