"""What a fit found when it chose among the columns."""

from typing import NamedTuple


class ChosenInput(NamedTuple):
    """A column that the model uses. A model lists them with the most useful first."""

    name: str
    error: float  # the mean absolute error on held-out rows, with this input and those before it
    stand_ins: tuple[str, ...]  # unused columns that say the same, the closest first


class InputChoice(NamedTuple):
    """Empty if the fit did not choose, as in `classic` and in files of earlier versions."""

    inputs: tuple[ChosenInput, ...] = ()
    error_with_none: float = 0.0  # the same error with no column, but with any calendar
