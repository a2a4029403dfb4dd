"""The order in which a target works out a row, and where it finds what the row recalls."""

from emlr_kit.core.model import Model
from emlr_kit.core.terms.expressions import Expression, parts_of
from emlr_kit.core.terms.formulas import MEMORY, LineUpdate
from emlr_kit.export.arithmetic import Arithmetic, numeric_features
from emlr_kit.export.doubts import memory_notes, remembered_checks


class Program:
    """A target works out `early_steps`, moves the lines, finds the leaf, and does `late_steps`."""

    def __init__(
        self, model: Model, coverage: float | None, status: bool, has_state: bool = False
    ) -> None:
        """The checks on the inputs get a memory only beside the terms', unless it `has_state`."""
        self.model = model
        columns = model.columns
        are_checks_shown = status or coverage is not None
        remembers = are_checks_shown and (has_state or columns.has_memory)
        self.notes = memory_notes(model) if are_checks_shown and not remembers else []
        self.features, self.updates = numeric_features(columns)
        self.results = Arithmetic(model, remembers=remembers).results(coverage, status)
        checks: list[Expression] = []  # early steps, which the results read by name
        if remembers and self.features:
            steps, updates = remembered_checks(model, self.features[0])
            read = {part.name for part in parts_of(self.results.values(), "given")}
            checks = [step for step in steps if step.name in read]
            self.updates += updates
        self.memory_size = sum(int(update.lengths.sum()) for update in self.updates)
        pushed = [part for update in self.updates for part in (update.value, update.places)]
        self._early = [*self.features, *checks, *pushed]
        self.early_steps = parts_of(self._early, "step")
        steps = parts_of(self.results.values(), "step")
        self.late_steps = [step for step in steps if step not in self.early_steps]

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
