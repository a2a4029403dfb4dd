"""Where a learning graph's variables lie in its state."""

from collections.abc import Collection, Mapping, Sequence
from itertools import chain, compress
from typing import Any

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.terms.expressions import Expression, given
from emlr_kit.export.onnx.learning.operators import NOTHING, Variables, join, pick


class Layout:
    """A row reads its leaf's variables in *blocks*, and writes them back.

    A variable's parts have shape (k,) where the leaves share them, and (leaves, k) if not. Each
    variable is a block, unless `groups` puts it in one with others, which then cost a row nothing
    until it uses them.
    """

    def __init__(
        self,
        variables: Mapping[str, Sequence[Floats]],
        groups: Mapping[str, Collection[str]],
        n_leaves: int,
    ) -> None:
        self.widths = {name: sum(p.shape[-1] for p in parts) for name, parts in variables.items()}
        self._members = {
            group: [name for name in names if name in variables] for group, names in groups.items()
        }
        grouped = {name for names in groups.values() for name in names}
        self._members |= {name: [name] for name in variables if name not in grouped}
        self.blocks = {block: given(block) for block in self._members}

        self.variables: Variables = {}
        for block, names in self._members.items():
            end = 0
            for name in names:
                start, end = end, end + self.widths[name]
                whole = self.blocks[block]
                self.variables[name] = whole if name == block else pick(whole, *range(start, end))
            self.widths[block] = end

        parts = [part for name in self.variables for part in variables[name]]
        starts = np.cumsum([0, *(part.size for part in parts)])
        places = [
            np.broadcast_to(np.arange(start, end).reshape(part.shape), (n_leaves, part.shape[-1]))
            for part, start, end in zip(parts, starts, starts[1:], strict=False)
        ]
        self.state: Floats = np.concatenate([part.ravel() for part in parts])[None]
        self.places = np.hstack(places).astype(np.int32)  # (leaves, k): those that each leaf reads

    def join(self, variables: Variables) -> Expression:
        """All the blocks end to end."""
        return join(*(part for block in self.blocks for part in self._parts(block, variables)))

    def changes(self, variables: Variables) -> tuple[Expression, Any]:
        """The blocks that have changed, end to end, and their `places`."""
        parts = {block: self._parts(block, variables) for block in self.blocks}
        is_changed = [each != [self.blocks[block]] for block, each in parts.items()]
        widths = [self.widths[block] for block in self.blocks]
        changed = list(chain.from_iterable(compress(parts.values(), is_changed)))
        return join(*changed or [NOTHING]), self.places[:, np.repeat(is_changed, widths)]

    def _parts(self, block: str, variables: Variables) -> list[Expression]:
        """`variables` may give the whole block, under its name."""
        names = self._members[block]
        if all(variables[name] is self.variables[name] for name in names):
            return [variables.get(block, self.blocks[block])]
        return [variables[name] for name in names]
