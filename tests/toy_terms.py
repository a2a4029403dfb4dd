"""Two kinds of term that the package has never heard of: one without memory, and one with."""

import math
from dataclasses import asdict, dataclass

from emlr_kit.core.compiler import row_kernel
from emlr_kit.core.terms import Term
from emlr_kit.core.terms.expressions import MISSING, finite, present, where
from emlr_kit.core.terms.formulas import Formula, Push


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
