"""The commands and their options. Each imports its work when it runs, so that help is quick."""

import functools
import os
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from emlr_kit import __version__
from emlr_kit.cli.console import announce_compiling, printable, say
from emlr_kit.cli.options import ReadOptions

FILE = click.Path(dir_okay=False, path_type=Path)
COVERAGE = click.FloatRange(0, 1, min_open=True, max_open=True)

model_argument = click.argument(
    "model", type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
data_argument = click.argument(
    "data", type=click.Path(exists=True, dir_okay=False, allow_dash=True)
)
keep_option = click.option(
    "--keep", multiple=True, metavar="COLUMN", help="Copy this column to the output."
)
interval_option = click.option(
    "--interval",
    type=COVERAGE,
    metavar="COVERAGE",
    help="Add bounds with this coverage, such as 0.9.",
)
long_term_option = click.option(
    "--long-term", is_flag=True, help="For a stream: leave out what its latest labels add."
)


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Turn a user's mistake into one line on standard error, and refuse to overwrite an input."""

    @functools.wraps(function)
    def run(**arguments: Any) -> None:
        warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
        try:
            _check_outputs(arguments)
            with announce_compiling():
                function(**arguments)
        except BrokenPipeError:  # as when piped to `head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(141)
        except (ValueError, OSError) as error:
            raise click.ClickException(printable(str(error))) from None

    return run


def _check_outputs(arguments: dict[str, Any]) -> None:
    taken = [Path(arguments[name]).resolve() for name in ("model", "data") if name in arguments]
    for name in ("output", "checkpoint", "onnx"):
        if (path := arguments.get(name)) is None:
            continue
        # A stream may carry on in its own checkpoint, and checks that it is one.
        if path.resolve() in taken[name == "checkpoint" :]:
            raise ValueError(
                f"{path} is named twice, and would be overwritten. Choose another name."
            )
        if not path.resolve().parent.is_dir():
            raise ValueError(f"Cannot write {path}: there is no folder {path.parent}.")
        taken.append(path.resolve())


def reading_options(function: Callable[..., None]) -> Callable[..., None]:
    @click.option(
        "--na", multiple=True, metavar="VALUE", help="A code for missing values, such as -200."
    )
    @click.option(
        "--sheet", metavar="NAME", help="The workbook's sheet, by name or by number from 1."
    )
    @click.option(
        "--encoding", default="utf-8", show_default=True, help="Such as cp1252 or utf-16."
    )
    @click.option(
        "--delimiter", metavar="CHAR", help="Between cells; 'tab' for a tab. [default: detected]"
    )
    @click.option(
        "--decimal", type=click.Choice([".", ","]), help="The decimal mark. [default: detected]"
    )
    @functools.wraps(function)
    def run(**arguments: Any) -> None:
        names = "na", "sheet", "encoding", "delimiter", "decimal"
        options = ReadOptions(**{name: arguments.pop(name) for name in names})
        function(reading=options, **arguments)

    return run


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__)
def main() -> None:
    """Fit a regression tree with a readable equation in each leaf, keep it up to date, export it.

    DATA is a CSV, TSV or JSON Lines file (which may be gzipped), a Parquet file or an xlsx
    workbook; "-" reads standard input. Start with `emlr demo`.
    """


@main.command()
@click.option(
    "--save",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Keep the data and models here.",
)
@command
def demo(**arguments: Any) -> None:
    """Fit, stream and export, on a simulated plant."""
    from emlr_kit.cli.demo import demo

    demo(**arguments)


@main.command()
@data_argument
@click.option("--target", required=True, metavar="COLUMN", help="The column to predict.")
@click.option(
    "-o", "--output", required=True, type=FILE, metavar="MODEL", help="The file to write."
)
@click.option("--ignore", multiple=True, metavar="COLUMN", help="Leave this column out.")
@click.option("--category", multiple=True, metavar="COLUMN", help="Use this column as categories.")
@click.option("--number", multiple=True, metavar="COLUMN", help="Use this column as numbers.")
@click.option("--max-leaves", type=click.IntRange(1), help="Have at most this many equations.")
@click.option(
    "--classic", type=click.IntRange(1), metavar="THETA", help="Use the published method."
)
@reading_options
@command
def fit(**arguments: Any) -> None:
    """Fit a model, and report its error on held-out rows.

    \b
    Example:  emlr fit plant.csv --target nox --ignore co -o plant.emlr
    """
    from emlr_kit.cli.fit import fit

    fit(**arguments)


@main.command()
@model_argument
@click.option("--exact", is_flag=True, help="Print every digit of the coefficients.")
@long_term_option
@command
def show(**arguments: Any) -> None:
    """Print a model's rules and equations."""
    from emlr_kit.cli.use import show

    show(**arguments)


@main.command()
@model_argument
@data_argument
@keep_option
@interval_option
@click.option("-o", "--output", type=FILE, help="Write here, not to standard output.")
@reading_options
@command
def predict(**arguments: Any) -> None:
    """Write each row's prediction and leaf as CSV."""
    from emlr_kit.cli.use import predict

    predict(**arguments)


@main.command()
@model_argument
@data_argument
@click.option(
    "--delay",
    type=click.IntRange(0, 8_000),
    default=1,
    show_default=True,
    help="Learn each label this many rows later.",
)
@click.option("--checkpoint", type=FILE, help="Save here as it goes, and resume from here.")
@click.option("--onnx", type=FILE, help="Export here at each checkpoint.")
@click.option(
    "--every", type=click.IntRange(1), metavar="ROWS", help="Also checkpoint after this many rows."
)
@click.option(
    "--seconds",
    type=click.FloatRange(0, min_open=True),
    default=10.0,
    show_default=True,
    help="Between checkpoints.",
)
@click.option(
    "--forgetting",
    type=click.FloatRange(0, 1, min_open=True),
    help="A fixed factor, such as 0.99. [default: adapts]",
)
@click.option("--target", metavar="COLUMN", help="The labels' column. [default: the model's]")
@keep_option
@interval_option
@reading_options
@command
def stream(**arguments: Any) -> None:
    """Predict each row as it arrives, then learn from its label.

    Restarted with the same file and checkpoint, it carries on where the checkpoint was made.

    \b
    Example:  logger-feed | emlr stream plant.emlr - --checkpoint live.emlr --onnx live.onnx
    """
    from emlr_kit.cli.service import stream

    stream(**arguments)


@main.command()
@model_argument
@click.option(
    "-o", "--output", required=True, type=FILE, metavar="FILE.onnx", help="The file to write."
)
@click.option("--float32", is_flag=True, help="Take and return float32, not float64.")
@click.option("--portable", is_flag=True, help="Use core operators only, as tract needs.")
@interval_option
@long_term_option
@command
def export(**arguments: Any) -> None:
    """Write an ONNX file, and check it in onnxruntime."""
    from emlr_kit.cli.use import export

    export(**arguments)


@main.command()
@model_argument
@data_argument
@click.option(
    "-o", "--output", required=True, type=FILE, metavar="FILE.html", help="The file to write."
)
@reading_options
@command
def report(**arguments: Any) -> None:
    """Write the explorer as one page that works offline."""
    from emlr_kit.cli.use import report

    report(**arguments)
