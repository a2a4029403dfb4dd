"""The commands and their options. Each imports its work when it runs, so that help is quick."""

import atexit
import gc
from pathlib import Path
from typing import Any

import click

from emlr_kit import __version__
from emlr_kit.cli.options import (
    COVERAGE,
    FILE,
    FORGETTING,
    as_list,
    command,
    data_argument,
    equations_option,
    interval_option,
    keep_option,
    model_argument,
    output_option,
    parse_bounds,
    parse_calendar,
    parse_holidays,
    parse_lags,
    parse_max_inputs,
    parse_signs,
    reading_options,
    status_option,
    step_option,
    target_option,
)

FILE_OR_FOLDER = click.Path(path_type=Path)
models_argument = click.argument("model", type=click.Path(exists=True, path_type=Path))


def _refuse_folders(arguments: dict[str, Any], *names: str) -> None:
    """Before the work, and not when its result is written."""
    for path in filter(None, map(arguments.get, names)):
        if path.is_dir():
            raise ValueError(f"{path} is a folder, but one model is written to one file.")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__)
def main() -> None:
    """Fit a regression tree with a readable equation in each leaf, keep it up to date, export it.

    DATA is a CSV, TSV or JSON Lines file (which may be gzipped), a Parquet file or an xlsx
    workbook; "-" reads standard input. Several files are put end to end, or joined on time.
    MODEL may be a folder from `emlr fit --each`. Start with `emlr demo`.
    """
    # The libraries make many lasting objects as they load. Searching those for garbage,
    # again and again and once more at exit, would take a fifth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


@main.command()
@click.option(
    "--save",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Keep the demo's data and models in this folder.",
)
@command
def demo(**arguments: Any) -> None:
    """Read, fit, stream and export, on a simulated plant."""
    from emlr_kit.cli.demo import demo

    demo(**arguments)


@main.command()
@click.argument("plant", type=click.Choice(["column", "building", "network"]))
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default=".")
@command
def simulate(**arguments: Any) -> None:
    """Write a simulated plant's raw files, to follow a guide with."""
    from emlr_kit.cli.demo import simulate

    simulate(**arguments)


@main.command()
@data_argument
@click.option("--target", required=True, metavar="COLUMN", help="The column to predict.")
@click.option(
    "-o",
    "--output",
    required=True,
    type=FILE_OR_FOLDER,
    metavar="MODEL",
    help="The file to write, or with --each the folder.",
)
@click.option("--each", metavar="COLUMN", help="Fit a model for each unit that this column names.")
@click.option("--ignore", multiple=True, metavar="COLUMN", help="Leave this column out.")
@click.option("--category", multiple=True, metavar="COLUMN", help="Use this column as categories.")
@click.option("--number", multiple=True, metavar="COLUMN", help="Use this column as numbers.")
@click.option(
    "--max-leaves",
    "max_leaf_nodes",
    type=click.IntRange(1),
    help="Fit at most this many equations.",
)
@click.option(
    "--max-inputs",
    metavar="N|all",
    callback=parse_max_inputs,
    help="Use at most this many columns, or keep them all. [default: those that help]",
)
@click.option(
    "--continuous",
    multiple=True,
    metavar="COLUMN",
    callback=as_list,
    help="The prediction may bend in this column, but never jump.",
)
@click.option(
    "--cv",
    type=click.Choice(["auto", "ordered", "shuffled"]),
    help="Whether the rows are in time order, which decides how they are held out. [default: auto]",
)
@click.option(
    "--bounds",
    "target_bounds",
    metavar="LOW,HIGH",
    callback=parse_bounds,
    help="Keep predictions within these bounds. Either may be empty, and 'none' infers no bounds. "
    "[default: auto]",
)
@click.option(
    "--timezone",
    metavar="ZONE",
    help="The plant's time zone, such as Europe/Berlin. [default: the times as they are written]",
)
@click.option(
    "--calendar",
    default="auto",
    metavar="auto|none|hour,weekday,season",
    callback=parse_calendar,
    help="The parts of the calendar to use. [default: auto, which keeps those that help]",
)
@click.option(
    "--holidays",
    metavar="PLACE|DATES|FILE",
    callback=parse_holidays,
    help="Public holidays: DE or GB-ENG; or 2024-12-25,2024-12-26; or a file of such dates.",
)
@click.option(
    "--lags",
    multiple=True,
    metavar="auto|COLUMN=DELAY,TIME_CONSTANT",
    callback=parse_lags,
    help="Find the inputs' lags, or give one, as in flow=7min,12min. Plain numbers count rows.",
)
@click.option(
    "--sign",
    "slope_signs",
    multiple=True,
    metavar="COLUMN=+|-",
    callback=parse_signs,
    help="Fix the sign of this column's slope in every leaf.",
)
@click.option(
    "--split-features",
    multiple=True,
    metavar="COLUMN",
    callback=as_list,
    help="Allow only these columns in the rules.",
)
@click.option(
    "--linear-features",
    multiple=True,
    metavar="COLUMN",
    callback=as_list,
    help="Allow only these columns in the equations.",
)
@click.option(
    "--keep-all-rows", is_flag=True, help="Set no row aside, whatever its target looks like."
)
@click.option(
    "--classic",
    type=click.IntRange(1),
    metavar="THETA",
    help="Use the published method, which splits no node with fewer than THETA rows.",
)
@step_option
@reading_options
@command
def fit(each: str | None, **arguments: Any) -> None:
    """Fit a model, and report its error on held-out rows.

    Repeat an option to name several columns.

    \b
    Example:  emlr fit plant.csv --target nox --ignore co -o plant.emlr
    """
    if each is None:
        from emlr_kit.cli.fit import fit

        _refuse_folders(arguments, "output")
        fit(**arguments)
    else:
        from emlr_kit.cli.units.fit import fit_each

        fit_each(each, **arguments)


@main.command()
@models_argument
@click.option("--exact", is_flag=True, help="Print every digit of the coefficients.")
@equations_option
@command
def show(**arguments: Any) -> None:
    """Print a model's summary, rules and equations."""
    if arguments["model"].is_dir():
        from emlr_kit.cli.units.use import show
    else:
        from emlr_kit.cli.use import show  # type: ignore[assignment]
    show(**arguments)


@main.command()
@models_argument
@data_argument
@keep_option
@interval_option
@status_option
@equations_option
@output_option
@step_option
@reading_options
@command
def predict(**arguments: Any) -> None:
    """Write each row's prediction and leaf as CSV."""
    if arguments["model"].is_dir():
        from emlr_kit.cli.units.use import predict
    else:
        from emlr_kit.cli.predict import predict  # type: ignore[assignment]
    predict(**arguments)


@main.command()
@models_argument
@data_argument
@click.option(
    "--by",
    metavar="leaf|period|COLUMN",
    help="Add a line for each group. A period may also be hour, day, week, month, quarter or year. "
    "hour-of-day and weekday group the same times of all days or weeks.",
)
@click.option(
    "--departures",
    type=FILE,
    help="Write the periods in which the plant left the model to this CSV file.",
)
@target_option
@click.option(
    "--interval",
    type=COVERAGE,
    metavar="COVERAGE",
    help="The coverage of the rows' intervals and the totals' intervals. [default: 0.9]",
)
@equations_option
@output_option
@step_option
@reading_options
@command
def score(**arguments: Any) -> None:
    """Compare predictions with measured values: errors and totals.

    MODEL may also be an ONNX file from `emlr export`. A label is a measured value of the target.
    Bias is prediction minus label. The baseline always predicts the mean of DATA's labels, and
    last_label repeats the previous label. Difference is actual minus predicted, and lower and
    upper are its interval.

    \b
    Example:  emlr score plant.onnx march.csv --by week
    """
    if arguments["model"].is_dir():
        from emlr_kit.cli.units.use import score
    else:
        from emlr_kit.cli.score import score  # type: ignore[assignment]
    score(**arguments)


def _rows_or_duration(context: Any, option: Any, text: str) -> int | str:
    if text.removeprefix("-").isdecimal():
        return int(click.IntRange(0, 8_000).convert(int(text), option, context)) or 1
    return text


def _number_or_text(_: Any, __: Any, text: str | None) -> int | str | None:
    return int(text) if text is not None and text.isdecimal() else text


@main.command()
@models_argument
@data_argument
@click.option(
    "--delay",
    default="1",
    metavar="ROWS|DURATION",
    callback=_rows_or_duration,
    show_default=True,
    help="Learn each label this much later, such as 24 (rows) or 8h.",
)
@click.option(
    "--known", metavar="COLUMN", help="Learn each label at the time that this column gives."
)
@click.option(
    "--ramp",
    metavar="ROWS|DURATION",
    callback=_number_or_text,
    help="Spread each jump from a new label or a change of leaf over this time, such as 30min.",
)
@click.option(
    "--checkpoint", type=FILE_OR_FOLDER, help="Save the stream here, and resume from here."
)
@click.option("--onnx", type=FILE_OR_FOLDER, help="Keep an ONNX export up to date here.")
@click.option(
    "--every", type=click.IntRange(1), metavar="ROWS", help="Also save after this many rows."
)
@click.option(
    "--seconds",
    type=click.FloatRange(0, min_open=True),
    default=10.0,
    show_default=True,
    help="Save this often.",
)
@click.option(
    "--forgetting",
    type=FORGETTING,
    help="Use a fixed forgetting factor, such as 0.99. [default: adapts to the plant]",
)
@target_option
@click.option(
    "--key", metavar="COLUMN", help="The column that identifies a row, if its time does not."
)
@keep_option
@interval_option
@status_option
@equations_option
@reading_options
@command
def stream(**arguments: Any) -> None:
    """Predict each row as it arrives, then learn from its label.

    A label is a measured value of the target. If you restart the command with the same checkpoint,
    it carries on after the rows that it has seen.

    \b
    Example:  logger-feed | emlr stream plant.emlr - --checkpoint live.emlr --onnx live.onnx
    """
    if arguments["model"].is_dir():
        from emlr_kit.cli.units.stream import stream
    else:
        from emlr_kit.cli.service.run import stream

        _refuse_folders(arguments, "checkpoint", "onnx")
    stream(**arguments)


@main.command()
@models_argument
@click.option(
    "-o",
    "--output",
    required=True,
    type=FILE_OR_FOLDER,
    help="The file to write: .onnx, .c, .st, .sql or .xlsx. For a folder of models, a folder.",
)
@click.option(
    "--format",
    "form",
    metavar="SUFFIX",
    help="The format for a folder of models, such as c. [default: onnx]",
)
@click.option("--float32", is_flag=True, help="ONNX: take and return float32, not float64.")
@click.option("--portable", is_flag=True, help="ONNX: use core operators only, as tract needs.")
@click.option("--learning", is_flag=True, help="ONNX: take labels too, and keep learning.")
@click.option(
    "--late-labels", is_flag=True, help="With --learning: also take labels for earlier rows."
)
@click.option(
    "--forgetting",
    type=FORGETTING,
    help="With --learning and a model from fit: use this fixed forgetting factor.",
)
@click.option("--table", default="inputs", show_default=True, help="SQL: the table to read.")
@click.option("--keep", multiple=True, metavar="COLUMN", help="SQL: also select this column.")
@click.option(
    "--prefix",
    default="emlr",
    show_default=True,
    help="C and PLC: start the names in the code with this.",
)
@status_option
@interval_option
@equations_option
@command
def export(form: str | None, **arguments: Any) -> None:
    """Write the model as ONNX, C, PLC code, SQL or a workbook."""
    if arguments["model"].is_dir():
        from emlr_kit.cli.units.use import export as export_each

        export_each(form=form, **arguments)
    elif form is None:
        from emlr_kit.cli.use import export

        _refuse_folders(arguments, "output")
        export(**arguments)
    else:
        raise ValueError("--format is for a folder of models. A file's suffix gives its format.")


@main.command()
@model_argument
@data_argument
@click.option(
    "-o", "--output", required=True, type=FILE, metavar="FILE.html", help="The file to write."
)
@equations_option
@step_option
@reading_options
@command
def report(**arguments: Any) -> None:
    """Write a report that opens in a browser, with no network."""
    from emlr_kit.cli.report import report

    report(**arguments)
