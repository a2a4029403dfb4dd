"""Kinds of term that the package has never heard of: with and without memory, and the time."""

import math
from dataclasses import asdict, dataclass
from functools import cache

from emlr_kit.core.compiler import row_kernel
from emlr_kit.core.dates.zones import HOUR, Zone
from emlr_kit.core.terms import Term
from emlr_kit.core.terms.expressions import (
    MISSING,
    exp,
    finite,
    floor,
    look_up,
    maximum,
    minimum,
    modulo,
    present,
    sin,
    step_function,
    where,
)
from emlr_kit.core.terms.formulas import TIME, Formula, Push


@dataclass(frozen=True)
class Product(Term):
    """One column times another."""

    kind = "product"

    first: str
    second: str

    @property
    def name(self):
        return f"product({self.first}, {self.second})"

    @property
    def sources(self):
        return self.first, self.second

    @staticmethod
    @row_kernel
    def step(numbers, memory, row, time):
        first, second = row[int(numbers[0])], row[int(numbers[1])]
        return first * second if math.isfinite(first) and math.isfinite(second) else math.nan

    @classmethod
    def formula(cls, terms, symbols):
        first, second = symbols.source("first", 0), symbols.source("second", 1)
        return Formula(where(finite(first) & finite(second), first * second, MISSING))

    @classmethod
    def propose(cls, training):
        return [cls(training.inputs[0], other) for other in training.inputs[1:]]

    def fields(self):
        return asdict(self)

    @classmethod
    def read(cls, saved):
        return cls(saved.get("first", str), saved.get("second", str))

    @classmethod
    def definition(cls, terms):
        return ["product(a, b) is a times b."]


@dataclass(frozen=True)
class Rise(Term):
    """How far a column has risen over its last few finite readings."""

    kind = "rise"

    column: str
    readings: int

    @property
    def name(self):
        return f"rise({self.column}, {self.readings})"

    @property
    def sources(self):
        return (self.column,)

    @property
    def lines(self):
        return (self.readings,)

    @property
    def settling_rows(self):
        return self.readings

    @property
    def parameters(self):
        return (self.readings,)

    @staticmethod
    @row_kernel
    def step(numbers, memory, row, time):
        reading, oldest = row[int(numbers[0])], int(numbers[1]) - 1
        if not math.isfinite(reading):
            return math.nan
        rise = reading - memory[oldest]
        for at in range(oldest, 0, -1):
            memory[at] = memory[at - 1]
        memory[0] = reading
        return rise

    @classmethod
    def formula(cls, terms, symbols):
        reading = symbols.source("reading")
        earlier = symbols.recall("earlier", 0, [term.readings - 1 for term in terms])
        rise = where(finite(reading) & present(earlier), reading - earlier, MISSING)
        return Formula(rise, (Push(reading, where(finite(reading), 1, 0)),))

    @classmethod
    def propose(cls, training):
        return [cls(training.inputs[-1], 3), cls(training.inputs[0], 1)]

    def fields(self):
        return asdict(self)

    @classmethod
    def read(cls, saved):
        return cls(saved.get("column", str), saved.integer("readings", 1, 100))

    @classmethod
    def definition(cls, terms):
        return ["rise(x, k) is x less what it was k readings earlier."]


@cache
def _hour_of_day(zone):
    wall = TIME + step_function("toy_offset", zone.changes, zone.offsets, TIME)
    return where(present(TIME), modulo(floor(wall / HOUR), 24), MISSING).called("toy_hour")


class _Unsaved(Term):
    """A kind that is put into a model by hand, and is never fitted or read from a file."""

    def fields(self):
        return {"name": self.name}

    @classmethod
    def read(cls, saved):
        raise NotImplementedError

    @classmethod
    def definition(cls, terms):
        return []


@dataclass(frozen=True)
class Tariff(_Unsaved):
    """A level for each hour of the local day, plus a ripple. The last level lasts till midnight."""

    kind = "tariff"
    sources = ()
    needs_time = True

    zone: Zone
    levels: tuple

    @property
    def name(self):
        return f"tariff({len(self.levels)})"

    @property
    def parameters(self):
        changes, offsets = self.zone.changes, self.zone.offsets
        return len(changes), len(self.levels), *changes, *offsets, *self.levels

    @staticmethod
    @row_kernel
    def step(numbers, memory, row, time):
        if time != time:
            return math.nan
        count, passed = int(numbers[0]), 0
        while passed < count and numbers[2 + passed] <= time:
            passed += 1
        hour = math.floor((time + numbers[2 + count + passed]) / HOUR) % 24
        level = numbers[3 + 2 * count + min(hour, int(numbers[1]) - 1)]
        return level + min(max(math.sin(hour), -0.5), math.exp(-hour / 8)) + hour % 2

    @classmethod
    def formula(cls, terms, symbols):
        hour = _hour_of_day(terms[0].zone)
        level = symbols.look_up("level", [term.levels for term in terms], hour)
        ripple = minimum(maximum(sin(hour), -0.5), exp(-hour / 8))
        is_odd = look_up("toy_is_odd", [0, 1] * 12, hour)
        return Formula(where(present(hour), level + ripple + is_odd, MISSING))


@dataclass(frozen=True)
class Echo(_Unsaved):
    """A column as it was a row earlier, and one row more for each whole minute since that row."""

    kind = "echo"
    uses_time = True

    column: str
    rows: int

    @property
    def name(self):
        return f"echo({self.column}, {self.rows})"

    @property
    def sources(self):
        return (self.column,)

    @property
    def lines(self):
        return 1, self.rows

    @property
    def parameters(self):
        return (self.rows,)

    @staticmethod
    @row_kernel
    def step(numbers, memory, row, time):
        last, elapsed = int(numbers[1]) - 1, time - memory[0]
        minutes = math.floor(elapsed / 60) if elapsed == elapsed else 0
        value = memory[1 + min(max(minutes, 0), last)]
        for at in range(last + 1, 1, -1):
            memory[at] = memory[at - 1]
        memory[0], memory[1] = time, row[int(numbers[0])]
        return value

    @classmethod
    def formula(cls, terms, symbols):
        before = symbols.recall("before", 0)
        minutes = where(present(TIME) & present(before), floor((TIME - before) / 60), 0)
        value = symbols.recall_at("earlier", 1, minutes)
        return Formula(value, (Push(TIME), Push(symbols.source("reading"))))
