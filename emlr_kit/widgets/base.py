"""What both widgets share: a selected leaf, and a still picture for when there is no kernel."""

import base64
import html
import uuid
from typing import Any

import anywidget
import traitlets
from IPython.display import DisplayHandle, display

# Where the widget's model has gone, JupyterLab leaves only an error, just above the picture.
_HIDE_THE_ERROR = (
    ".jp-OutputArea-child:has(+ * > * > .emlr-still) > .jupyter-widgets:not(:has(> *))"
    " { display: none; }"
)
# A picture takes its colours from the scheme of the element that shows it.
_FOLLOW_THE_THEME = (
    '[data-jp-theme-light="true"] .emlr-still img { color-scheme: light; }'
    '[data-jp-theme-light="false"] .emlr-still img { color-scheme: dark; }'
)


class LeafWidget(anywidget.AnyWidget):
    """Shown as two outputs: the widget, and a picture that the widget hides while it is there.

    One output would not do, since Jupyter prefers a widget, even a lost one, to any picture that
    comes with it, and a picture could not be renewed without drawing the widget afresh.
    """

    selected_leaf = traitlets.CInt(None, allow_none=True).tag(sync=True)
    _still_class = traitlets.Unicode().tag(sync=True)
    _still: Any = None

    def _count_leaves(self) -> int:
        raise NotImplementedError

    def _picture(self) -> str:
        raise NotImplementedError

    @traitlets.default("_still_class")
    def _name_the_still(self) -> str:
        return f"emlr-still-{uuid.uuid4().hex}"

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

    def _ipython_display_(self) -> None:
        data, metadata = super()._repr_mimebundle_() or ({}, {})
        text = f"{type(self).__name__} (run this cell to use it)"
        display({**data, "text/plain": text}, metadata=metadata, raw=True)  # type: ignore[no-untyped-call]
        self._still = self._still or DisplayHandle()  # type: ignore[no-untyped-call]
        self._still.display(self._still_bundle(), raw=True)

    def _renew_still(self) -> None:
        if self._still is not None:
            self._still.update(self._still_bundle(), raw=True)

    def _still_bundle(self) -> dict[str, str]:
        picture = self._picture()
        source = f"data:image/svg+xml;base64,{base64.b64encode(picture.encode()).decode()}"
        page = (
            f'<div class="emlr-still {self._still_class}">'
            f"<style>{_HIDE_THE_ERROR}{_FOLLOW_THE_THEME}</style>"
            f'<img alt="{html.escape(repr(self))}" src="{source}">'
            "<p><small>Run the cell to use the widget.</small></p></div>"
        )
        return {"text/html": page, "image/svg+xml": picture, "text/plain": repr(self)}
