"""Messages go to standard error, and data to standard output."""

import csv
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

import click

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_FORMULA = re.compile(r"\s*[=@]|[\t\r]|\s*[+-](?![\d.,\s]*([eE][+-]?\d+)?$)")


def printable(text: str) -> str:
    """Spell out control characters, so that a name in a file cannot steer the terminal."""
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def say(message: str) -> None:
    click.echo(printable(message), err=True)


def show(text: str) -> None:
    click.echo(printable(text))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def progress(items: Iterable[Any], label: str) -> Iterable[Any]:
    """Count rows on a terminal, once they have taken a second."""
    from tqdm import tqdm

    bar: Iterable[Any] = tqdm(items, desc=label, unit=" rows", disable=None, delay=1, leave=False)
    return bar


class CsvOutput:
    """Writes rows whose text a spreadsheet will not take for a formula."""

    def __init__(self, file: TextIO | None = None) -> None:
        if file is None and hasattr(sys.stdout, "reconfigure"):
            sys.stdout.reconfigure(encoding="utf-8")
        self._file = file or sys.stdout
        self._writer = csv.writer(self._file, lineterminator="\n")
        self._on_terminal = self._file.isatty()

    def write(self, cells: Iterable[Any]) -> None:
        self._writer.writerow(
            [self._safe(cell) if isinstance(cell, str) else cell for cell in cells]
        )

    def flush(self) -> None:
        self._file.flush()

    def _safe(self, text: str) -> str:
        text = f"'{text}" if _FORMULA.match(text) else text
        return printable(text) if self._on_terminal else text


@contextmanager
def announce_compiling() -> Iterator[None]:
    """Say so, once, if a kernel has to be compiled."""
    from numba.core import event

    class Announcer(event.Listener):  # type: ignore[misc]
        announced = False

        def on_start(self, _: Any) -> None:
            if not self.announced:
                self.announced = True
                say("Compiling for this machine. It can take half a minute; later runs skip it.")

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Announcer()):
        yield
