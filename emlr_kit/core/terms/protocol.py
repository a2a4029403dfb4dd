"""What a kind of term must give, and what it is given."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self, TypeVar

from emlr_kit.core.arrays import Floats

if TYPE_CHECKING:
    from emlr_kit.core.terms.formulas import Formula, Symbols

Value = TypeVar("Value")


class Training(NamedTuple):
    """The n rows of a fit. With Dask they are a sample, in order but not consecutive."""

    inputs: tuple[str, ...]  # the numeric columns
    readings: Floats  # (n, inputs)
    y: Floats  # (n,)
    weight: Floats  # (n,): zero for a row with no label
    parameters: Mapping[str, Any]  # the estimator's


class SavedFields(Protocol):
    """A term's fields in a model file. Each getter refuses a value that is not as it says."""

    def __contains__(self, key: str) -> bool: ...

    def refuse(self, key: str, reason: str) -> ValueError: ...

    def section(self, key: str) -> "SavedFields": ...

    def get(self, key: str, kind: type[Value]) -> Value: ...

    def texts(self, key: str) -> tuple[str, ...]: ...

    def integer(self, key: str, low: int = ..., high: int = ...) -> int: ...

    def number(self, key: str, low: float = ..., high: float = ...) -> float: ...

    def numbers(
        self, key: str, low: float = ..., high: float = ..., rising: bool = ...
    ) -> tuple[float, ...]: ...


class Term(ABC):
    """One derived number, which rules and equations use as they do a column.

    A kind is a frozen dataclass that derives from this. It states its arithmetic twice, as a
    compiled `step` and as a `formula`, and the two must agree.
    """

    kind: ClassVar[str]  # in lower case and underscores, since it is also a name in C and SQL
    in_rules: ClassVar[bool] = True  # whether a rule may test it
    in_equations: ClassVar[bool] = True  # and whether it may have a slope

    # What it is

    @property
    @abstractmethod
    def name(self) -> str:
        """Its name in rules and equations, which no other term or column may have."""

    @property
    @abstractmethod
    def sources(self) -> tuple[str, ...]:
        """The numeric columns that it is derived from. There may be none."""

    @property
    def reads(self) -> tuple[str, ...]:
        """The features that its arithmetic reads: its sources, or earlier terms of them."""
        return self.sources

    @property
    def gain_of(self) -> str | None:
        """The column that it follows one for one while the plant is at rest, if any.

        Its slope then counts toward that column's gain, which `slope_signs` constrains.
        """
        return None

    @property
    def gain_span(self) -> tuple[float, float]:
        """The values of that column over which it does so. Beyond them it is constant."""
        return -math.inf, math.inf

    @property
    def gain_factor(self) -> int:
        """1 if it rises with that column, and -1 if it falls."""
        return 1

    @property
    def needs_time(self) -> bool:
        """Whether it has no value without the row's time. The model then refuses undated rows."""
        return False

    @property
    def uses_time(self) -> bool:
        """Whether the row's time changes its value, if the row has one."""
        return self.needs_time

    @property
    def years(self) -> tuple[int, int] | None:
        """The first and last year, if it flags the rows outside them."""
        return None

    # What it remembers

    @property
    def lines(self) -> tuple[int, ...]:
        """The length of each of its delay lines, which hold the newest value first.

        Its memory is these lines end to end, all NaN before the first row. A single number is a
        line of length one.
        """
        return ()

    @property
    def memory_size(self) -> int:
        return sum(self.lines)

    @property
    def settling_rows(self) -> float:
        """For how many rows its value depends on what came before the first."""
        return 0

    @property
    def responds_at_once(self) -> bool:
        """False if, once it has a value, a row's readings reach it only in later rows."""
        return True

    # Its arithmetic

    @property
    def parameters(self) -> Sequence[float]:
        """The numbers that `step` needs."""
        return ()

    @staticmethod
    @abstractmethod
    def step(numbers: Floats, memory: Floats, row: Floats, time: float) -> float:
        """A `row_kernel` that returns the term's value, and moves its memory on by one row.

        `numbers` has the position in `row` of each feature that it `reads`, and then the
        `parameters`. `time` is in seconds since 1970, or NaN for a row without one. The three
        arrays come as pointers, which can be indexed but have no length.
        """

    @classmethod
    @abstractmethod
    def formula(cls, terms: Sequence[Self], symbols: "Symbols") -> "Formula":
        """What `step` does, as expressions that have a value for each of `terms`."""

    # In a fit, a file and a summary

    @classmethod
    def propose(cls, training: Training) -> Sequence[Self]:
        """The terms to offer to a fit, which gives a slope or a split only to those that help."""
        return ()

    @abstractmethod
    def fields(self) -> dict[str, Any]:
        """All that defines it, as JSON values. They are saved, and enter the fingerprint."""

    @classmethod
    @abstractmethod
    def read(cls, saved: SavedFields) -> Self:
        """The term with these `fields`. Its step trusts them, so each must be checked here."""

    @classmethod
    @abstractmethod
    def definition(cls, terms: Sequence[Self]) -> list[str]:
        """Lines for the summary, from which a reader could work these terms out."""

    def remark(self, slopes: Floats) -> str | None:
        """A sentence for the head of the summary, given the term's slope in each leaf."""
        return None

    def words(self, low: float, high: float) -> str:
        """How a rule says `low < value <= high`, or "" to say it in numbers."""
        return ""

    @property
    def short_name(self) -> str:
        """Its name where room is short, as in a chart's heading."""
        return self.name
