"""The explorer widget."""

import copy
import operator
from functools import cached_property
from typing import Any

import numpy as np
import traitlets

from emlr_kit.storage.files import PathLike
from emlr_kit.widgets import assets
from emlr_kit.widgets.base import LeafWidget
from emlr_kit.widgets.packing import Package
from emlr_kit.widgets.page import write_page
from emlr_kit.widgets.picture import Picture
from emlr_kit.widgets.scene import Scene
from emlr_kit.widgets.wording import count


class Explorer(LeafWidget):
    """Linked views of a model's leaves and a table's rows.

    Selecting a leaf selects its rows. Selecting rows selects their leaf, if they share one.
    """

    _esm = assets.module("explorer.js")
    _css = assets.style("explorer")

    selected_rows = traitlets.Any(()).tag(sync=True)
    _scene = traitlets.Dict().tag(sync=True)
    _data = traitlets.Bytes().tag(sync=True)
    _first_row = traitlets.Dict().tag(sync=True)  # which may lie outside the sample shown

    def __init__(self, scene: Scene) -> None:
        self._source = scene
        self._package = Package(scene)
        super().__init__(
            _scene=self._package.description, _data=self._package.data, selected_rows=[]
        )
        self.on_msg(self._fill_period)

    def save_html(self, path: PathLike) -> None:
        """Write the explorer as one page that works offline. The page holds the rows it shows."""
        write_page(self._source, path, self.selected_leaf, self.selected_rows)

    def __repr__(self) -> str:
        return f"Explorer(leaves={self._count_leaves()}, rows={len(self._source.rows)})"

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        # Assigning the leaf that is selected already is no change, so no observer hears of it.
        if name == "selected_leaf" and value is not None:
            self.selected_rows = np.flatnonzero(self._source.leaves == self.selected_leaf)

    def _count_leaves(self) -> int:
        return self._source.model.n_leaves

    @cached_property
    def _views(self) -> Picture:
        scene = self._source
        sizes = f"leaves: {self._count_leaves():,}, rows: {len(scene.rows):,}"
        picture = Picture(f"Model tree for {scene.model.target} ({sizes})")
        picture.write(scene.notes)
        picture.tree(scene, self._scene["branches"])
        if scene.ordered:
            picture.history(scene)
        return picture

    def _picture(self) -> str:
        picture = copy.deepcopy(self._views)
        leaf = self.selected_leaf
        if rows := self.selected_rows:
            ends = dict.fromkeys(map(self._source.name_of, (min(rows), max(rows))))
            picture.write([f"Selected: {count(len(rows), 'row')}, {' to '.join(ends)}."])
        if leaf is not None:
            texts = self._scene["leaves"][leaf]
            rule = " and ".join(texts["conditions"]) or "all rows"
            picture.write([f"Leaf {leaf}: {rule}", *texts["rounded"]])
        return str(picture)

    @traitlets.validate("selected_rows")
    def _check_rows(self, proposal: Any) -> list[int]:
        given = proposal["value"]
        n = len(self._source.rows)
        try:
            if np.asarray(given).dtype == bool:
                if len(given) != n:
                    raise traitlets.TraitError(
                        f"selected_rows is a mask of length {len(given):,}, but X has length {n:,}."
                    )
                given = np.flatnonzero(given)
            rows = [operator.index(row) for row in given]
        except TypeError:
            raise traitlets.TraitError("selected_rows must be a list of positions in X.") from None
        if rows and not 0 <= min(rows) <= max(rows) < n:
            raise traitlets.TraitError(f"selected_rows must be positions from 0 to {n - 1}.")
        return rows

    @traitlets.observe("selected_leaf")
    def _follow_leaf(self, _: Any) -> None:
        leaves = self._source.leaves
        shown = np.sort(self._source.shown)
        if self.selected_leaf is None:
            if self._shared_leaf() is not None:
                self.selected_rows = []
        # A click on a leaf can name only the rows that the page has.
        elif (
            self._shared_leaf() != self.selected_leaf
            or self.selected_rows == shown[leaves[shown] == self.selected_leaf].tolist()
        ):
            self.selected_rows = np.flatnonzero(leaves == self.selected_leaf)
        self._renew_still()

    @traitlets.observe("selected_rows")
    def _follow_rows(self, _: Any) -> None:
        rows = self.selected_rows
        leaf = self.selected_leaf
        self._first_row = self._package.row(rows[0]) if rows else {}
        if rows or leaf is None or self._source.counts[leaf]:
            self.set_trait("selected_leaf", self._shared_leaf())
        self._renew_still()

    def _fill_period(self, _: Any, ends: list[int], __: Any) -> None:
        """A drag in the timeline can name only the rows that the page has, so it sends its ends."""
        self.selected_rows = range(min(ends), max(ends) + 1)

    def _shared_leaf(self) -> int | None:
        leaves = np.unique(self._source.leaves[self.selected_rows])
        return int(leaves[0]) if len(leaves) == 1 else None
