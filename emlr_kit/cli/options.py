"""The arguments and options that commands share, and the parsing of their values."""

import functools
import os
import re
import sys
import warnings
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from emlr_kit.cli.console import announce_compiling, printable, use_utf8, warn
from emlr_kit.tables.assembly.recipe import Recipe
from emlr_kit.tables.options import ReadOptions

FILE = click.Path(dir_okay=False, path_type=Path)
COVERAGE = click.FloatRange(0, 1, min_open=True, max_open=True)
FORGETTING = click.FloatRange(0, 1, min_open=True)
TIME = click.DateTime(["%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S"])
_DURATION = r"(?:\d+\.?\d* ?[A-Za-z]+)+"  # such as 90s or 1h30min
_OF_THE_RECIPE = "tags", "step", "hold", "cumulative", "exclude"

model_argument = click.argument(
    "model", type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
data_argument = click.argument(
    "data", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, allow_dash=True)
)
keep_option = click.option(
    "--keep", multiple=True, metavar="COLUMN", help="Copy this column to the output."
)
interval_option = click.option(
    "--interval",
    type=COVERAGE,
    metavar="COVERAGE",
    help="Add an interval that holds this share of the measured values, such as 0.9.",
)
equations_option = click.option(
    "--next-row/--long-term",
    help="For a stream: use the equations that follow its latest labels, or the lasting ones. "
    "[default: long-term]",
)
status_option = click.option(
    "--status",
    is_flag=True,
    help="Add each row's status, such as ok, missing input or frozen input.",
)
target_option = click.option(
    "--target", metavar="COLUMN", help="The column of measured values. [default: the fit's]"
)
output_option = click.option(
    "-o", "--output", type=FILE, help="Write here, not to standard output."
)


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Turn a user's mistake into one line on standard error, and refuse to overwrite an input."""

    @functools.wraps(function)
    def run(**arguments: Any) -> None:
        use_utf8()
        warnings.showwarning = warn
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
    taken = [_identity(arguments[name]) for name in ("model", "data") if name in arguments]
    if (reading := arguments.get("reading")) is not None:
        taken += map(_identity, filter(None, (*reading.more_files, reading.labels)))
    for name in ("output", "checkpoint", "onnx", "departures"):
        if (path := arguments.get(name)) is None:
            continue
        # A stream may carry on in its own checkpoint, and checks that it is one.
        if _identity(path) in taken[name == "checkpoint" :]:
            raise ValueError(
                f"{path} is named twice, and would be overwritten. Choose another name."
            )
        if not path.resolve().parent.is_dir():
            raise ValueError(f"Cannot write {path}: there is no folder {path.parent}.")
        taken.append(_identity(path))


def _identity(path: Path | str) -> object:
    """The same for any two names of a file, and for "-" when standard input is that file."""
    try:
        found = os.fstat(sys.stdin.fileno()) if path == "-" else Path(path).stat()
    except (OSError, ValueError):
        return Path(path).resolve()
    return found.st_dev, found.st_ino


def reading_options(function: Callable[..., None]) -> Callable[..., None]:
    @click.option(
        "--na", multiple=True, metavar="VALUE", help="A code for missing values, such as -200."
    )
    @click.option(
        "--sheet", metavar="NAME", help="The workbook's sheet, by name or by number from 1."
    )
    @click.option("--encoding", help="The text's encoding, such as cp1251. [default: detected]")
    @click.option(
        "--delimiter",
        metavar="CHAR",
        help="The character between cells, or 'tab'. [default: detected]",
    )
    @click.option(
        "--decimal", type=click.Choice([".", ","]), help="The decimal mark. [default: detected]"
    )
    @click.option(
        "--time",
        multiple=True,
        metavar="COLUMN",
        callback=_at_most_two,
        help="The column of dates. Repeat it for a separate time of day. [default: detected]",
    )
    @click.option(
        "--date-format",
        metavar="FORMAT",
        help="How dates are written, such as '%d.%m.%Y %H%M'. [default: detected]",
    )
    @click.option(
        "--since",
        type=TIME,
        metavar="DATE",
        help="Take only rows from this time on, such as 2024-03-01.",
    )
    @click.option("--before", type=TIME, metavar="DATE", help="Take only rows before this time.")
    @click.option(
        "--tags",
        metavar="COLUMN",
        help="The column of tags in a historian's long file. [default: detected]",
    )
    @click.option(
        "--hold",
        metavar="DURATION",
        callback=_seconds,
        help="How long a reading may stand in for later rows. [default: from its column's gaps]",
    )
    @click.option(
        "--labels",
        type=click.Path(exists=True, dir_okay=False),
        metavar="FILE",
        help="Put this file's laboratory results on the rows of their sample times.",
    )
    @click.option(
        "--cumulative",
        multiple=True,
        metavar="COLUMN",
        help="Turn this meter's readings into use per row.",
    )
    @click.option(
        "--exclude",
        multiple=True,
        metavar="CONDITION",
        help="Neither learn from nor score these rows, such as 'feed < 50'.",
    )
    @functools.wraps(function)
    def run(data: tuple[str, ...], **arguments: Any) -> None:
        asked = {name: arguments.pop(name, None) for name in _OF_THE_RECIPE}
        recipe = Recipe(**{name: value for name, value in asked.items() if value})
        names = arguments.keys() & {each.name for each in fields(ReadOptions)}
        given = {name: arguments.pop(name) for name in names}
        reading = ReadOptions(**given, more_files=data[1:], recipe=recipe, command_line=True)
        function(data=data[0], reading=reading, **arguments)

    return run


def _seconds(_: Any, option: Any, text: str | None) -> float | None:
    if text is None:
        return None
    from emlr_kit.tables.assembly.grid import seconds_in

    try:
        return seconds_in(text, option.opts[0])
    except ValueError as error:
        raise click.UsageError(str(error)) from None


# Apart from the other reading options, since `emlr stream` has an --every of its own.
step_option = click.option(
    "--every",
    "step",
    metavar="DURATION",
    callback=_seconds,
    help="Make a row this often, such as 1min. [default: the file's rows, or to suit its tags]",
)


def parse_max_inputs(context: Any, option: Any, text: str | None) -> Any:
    counts: Any = click.IntRange(1)
    return text if text in (None, "all") else counts.convert(text, option, context)


def _at_most_two(_: Any, __: Any, names: tuple[str, ...]) -> tuple[str, ...]:
    if len(names) > 2:
        raise click.BadParameter("give one column, or the date's and then the time of day's")
    return names


def parse_calendar(_: Any, __: Any, text: str) -> Any:
    if text in ("auto", "none"):
        return None if text == "none" else text
    parts = [part.strip() for part in text.split(",")]
    if not set(parts) <= {"hour", "weekday", "season"}:
        raise click.BadParameter(f"{text!r} is not auto, none, or some of hour,weekday,season")
    return parts


def parse_holidays(_: Any, __: Any, text: str | None) -> Any:
    """A place, dates, or a file of dates."""
    if text is None or (not Path(text).is_file() and re.fullmatch(r"[A-Za-z]{2,3}(-.+)?", text)):
        return text
    listed = Path(text).read_text("utf-8-sig", "replace") if Path(text).is_file() else text
    dates = listed.replace(",", " ").split()
    if odd := [each for each in dates if not re.fullmatch(r"\d{4}-\d\d-\d\d", each)]:
        raise click.BadParameter(
            f"{odd[0]!r} is no place such as DE or GB-ENG, no date such as 2024-12-25, and no file "
            "of such dates"
        )
    return dates


def parse_bounds(_: Any, __: Any, text: str | None) -> Any:
    if text in (None, "auto"):
        return text
    try:
        low, high = ("," if text == "none" else str(text)).split(",")
        return tuple(None if each.strip() in ("", "none") else float(each) for each in (low, high))
    except ValueError:
        raise click.BadParameter(f"{text!r} is not LOW,HIGH, such as 0,100 or 0,") from None


def parse_signs(_: Any, __: Any, texts: tuple[str, ...]) -> dict[str, int]:
    signs = {}
    for text in texts:
        name, _, sign = text.rpartition("=")
        if not name or sign not in ("+", "-", "+1", "-1"):
            raise click.BadParameter(f"{text!r} is not COLUMN=+ or COLUMN=-")
        signs[name] = 1 if "+" in sign else -1
    return signs


def parse_lags(_: Any, __: Any, texts: tuple[str, ...]) -> Any:
    if texts == ("auto",):
        return "auto"
    lags: dict[str, Any] = {}
    for text in texts:
        name, _, value = text.rpartition("=")
        found = re.fullmatch(rf"(\d+|{_DURATION})(?:,(\d+\.?\d*|{_DURATION}))?", value)
        if name and value == "auto" and name not in lags:
            lags[name] = "auto"
        elif name and found and lags.get(name) != "auto":
            delay, time_constant = found[1], found[2] or "0"
            lags.setdefault(name, []).append(
                (
                    int(delay) if delay.isdecimal() else delay,
                    time_constant
                    if re.fullmatch(_DURATION, time_constant)
                    else float(time_constant),
                )
            )
        else:
            forms = "auto alone, or COLUMN=auto, COLUMN=DELAY or COLUMN=DELAY,TIME_CONSTANT"
            raise click.BadParameter(f"{text!r} does not fit. Give {forms}")
    return lags


def as_list(_: Any, __: Any, names: tuple[str, ...]) -> list[str]:
    return list(names)
