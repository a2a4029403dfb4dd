"""Messages about units, kept to a few lines however many units there are."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from emlr_kit.cli.console import listening, say, some_of

Reports = dict[str, list[str]]  # the messages, by unit


@contextmanager
def about(unit: str, reports: Reports | None = None) -> Iterator[None]:
    """Put the unit's name before errors and messages, or keep the messages in `reports`."""

    def say_now(message: str) -> None:
        say(f"{named([unit])}: {message}")

    try:
        with listening(say_now if reports is None else reports.setdefault(unit, []).append):
            yield
    except ValueError as error:
        raise ValueError(f"{named([unit])}: {error}") from None


def named(units: list[str]) -> str:
    return some_of([unit or "(no unit)" for unit in units])


def say_common(reports: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """Say what holds for every unit, and return each other message with its units."""
    units = defaultdict(list)
    for unit, messages in reports.items():
        for message in dict.fromkeys(messages):
            units[message].append(unit)
    if common := [message for message, each in units.items() if len(each) == len(reports)]:
        say("\n  ".join(["Of each unit:", *common]))
    return {message: each for message, each in units.items() if message not in common}


def say_reports(reports: Reports) -> None:
    for message, units in say_common(reports).items():
        say(f"{named(units)}: {message}")
