"""What both widgets share."""

from typing import Any

import anywidget
import traitlets

from emlr_kit.widgets import assets


class LeafWidget(anywidget.AnyWidget):
    _css = assets.read("style.css")

    selected_leaf = traitlets.CInt(None, allow_none=True).tag(sync=True)

    def _count_leaves(self) -> int:
        raise NotImplementedError

    def _picture(self) -> str:
        raise NotImplementedError

    @traitlets.validate("selected_leaf")
    def _check_leaf(self, proposal: Any) -> int | None:
        leaf: int | None = proposal["value"]
        if leaf is not None and not 0 <= leaf < self._count_leaves():
            raise traitlets.TraitError(
                f"selected_leaf must be None or from 0 to {self._count_leaves() - 1}, not {leaf}."
            )
        return leaf

    def _repr_mimebundle_(self, **kwargs: Any) -> Any:
        data, metadata = super()._repr_mimebundle_(**kwargs) or ({}, {})
        return {**data, "text/plain": repr(self), "image/svg+xml": self._picture()}, metadata
