"""Where a learning graph's variables lie in its state."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.terms.expressions import Expression, given
from emlr_kit.export.onnx.learning.operators import Variables, join, pick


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
        group_of = {name: group for group, names in groups.items() for name in names}
        self._members: dict[str, list[str]] = {}
        for name in variables:
            self._members.setdefault(group_of.get(name, name), []).append(name)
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

    def join(self, changes: Variables, *further: Expression) -> Expression:
        """All the blocks end to end, with these changes, and then any further values."""
        parts = []
        for block, names in self._members.items():
            values = [changes.get(name, self.variables[name]) for name in names]
            is_changed = values != [self.variables[name] for name in names]
            parts += values if is_changed else [self.blocks[block]]
        return join(*parts, *further)
