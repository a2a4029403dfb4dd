"""The order in which a target works out a row, and where it finds what the row recalls."""

from collections.abc import Iterable

from emlr_kit.core.model import Model
from emlr_kit.core.terms.expressions import Expression, parts_of
from emlr_kit.core.terms.formulas import MEMORY, LineUpdate
from emlr_kit.export.arithmetic import Arithmetic, numeric_features


class Program:
    """A target works out `early_steps`, moves the lines, finds the leaf, and does `late_steps`."""

    def __init__(self, model: Model, coverage: float | None, status: bool) -> None:
        self.model = model
        self.features, self.updates = numeric_features(model.columns)
        self.results = Arithmetic(model).results(coverage, status)
        self.memory_size = model.columns.memory_size
        pushed = [part for update in self.updates for part in (update.value, update.places)]
        self._early = [*self.features, *pushed]
        self.early_steps = parts_of(self._early, "step")
        self.late_steps = _other_than(self.early_steps, parts_of(self.results.values(), "step"))

    def parts(self, *operations: str) -> list[Expression]:
        return parts_of([*self._early, *self.results.values()], *operations)

    def line_at(self, position: float) -> tuple[LineUpdate, int, int]:
        """The update and the column that hold a place in the memory, and how far back it is."""
        return next(
            (update, column, int(position - start))
            for update in self.updates
            for column, (start, length) in enumerate(
                zip(update.starts, update.lengths, strict=True)
            )
            if start <= position < start + length
        )

    def recalled(self, part: Expression, column: int) -> tuple[LineUpdate, int, Expression | int]:
        """The same for a `Symbols.recall`, or for a `recall_at`, whose place the row decides."""
        if part.operation == "select":
            return self.line_at(part.values[column])
        starts, back = part.operands[1].operands
        update, line, _ = self.line_at(starts.values[column])
        return update, line, back


def reads_memory(part: Expression) -> bool:
    return MEMORY in part.operands


def _other_than(known: list[Expression], parts: Iterable[Expression]) -> list[Expression]:
    return [part for part in parts if part not in known]
