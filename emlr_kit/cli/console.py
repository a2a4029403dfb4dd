"""Messages go to standard error, and data to standard output."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_NAMED = 10  # in a sentence
_listeners: list[Callable[[str], None]] = []


def printable(text: str) -> str:
    """Spell out control characters, so that a name in a file cannot steer the terminal."""
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def use_utf8() -> None:
    """Redirected output would otherwise take the locale's encoding, which may lack a name's Δ."""
    for stream in sys.stdout, sys.stderr:
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def say(message: str) -> None:
    if not _listeners:
        click.echo(printable(message), err=True)
        return
    listener = _listeners.pop()  # so that it can say things itself
    try:
        listener(message)
    finally:
        _listeners.append(listener)


def warn(message: Any, *_: Any, **__: Any) -> None:
    """In place of `warnings.showwarning`."""
    say(f"Warning: {message}")


@contextmanager
def listening(listener: Callable[[str], None]) -> Iterator[None]:
    """Pass what is said to this function."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.pop()


def show(text: str) -> None:
    click.echo(printable(text))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def some_of(names: Sequence[str]) -> str:
    more = len(names) - _NAMED
    return ", ".join(names[:_NAMED]) + f" and {more:,} more" * (more > 0)


@contextmanager
def progress(
    shown: bool = True, unit: str = "rows", total: int | None = None
) -> Iterator[Callable[[int], object]]:
    """Count rows or units on a terminal, once they have taken a second."""
    if not (shown and sys.stderr.isatty()):
        yield lambda rows: None
        return
    from tqdm import tqdm

    with tqdm(unit=f" {unit}", total=total, delay=1, leave=False) as bar:
        yield bar.update


@contextmanager
def announce_compiling() -> Iterator[None]:
    """Say so, once, if a kernel has to be compiled."""
    from numba.core import event

    class Announcer(event.Listener):  # type: ignore[misc]
        announced = False

        def on_start(self, _: Any) -> None:
            if not self.announced:
                self.announced = True
                message = "Compiling for this machine. It can take a minute; later runs skip it."
                click.echo(message, err=True)  # at once, whoever is listening

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Announcer()):
        yield
