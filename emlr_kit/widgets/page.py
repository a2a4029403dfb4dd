"""The explorer, or the report and then the explorer, as one HTML page that needs no network."""

import base64
import html
import json
import zlib
from collections.abc import Sequence
from typing import Any

from emlr_kit.storage.files import PathLike, atomic_write
from emlr_kit.widgets import assets
from emlr_kit.widgets.packing import Package
from emlr_kit.widgets.report import describe_report
from emlr_kit.widgets.scene import Scene
from emlr_kit.widgets.wording import count

REPORT_BYTES = 4_000_000  # of rows, so that a report can be sent by mail
_MARGIN = 0.85  # since a sample compresses less well than all the rows
_FEWEST_ROWS = 100  # for a model so large that its own numbers fill the page

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'">
<title>Model tree for {target}</title>
<style>{style}</style>
<body class="emlr-page">
<noscript>This page draws itself with JavaScript. Open it in a browser.</noscript>
<main></main>
<footer>This page holds the model and the {rows} of data that it shows.
Whoever has the page has those rows.</footer>
<script type="application/json" id="state">{state}</script>
<script type="module">{script}</script>
</html>
"""


def write_page(
    scene: Scene, path: PathLike, leaf: int | None = None, rows: Sequence[int] = ()
) -> None:
    rows = sorted(set(rows).intersection(scene.shown.tolist()))
    _write(scene, path, _packed(scene) | {"selected_leaf": leaf, "selected_rows": rows})


def write_report(scene: Scene, path: PathLike) -> None:
    """The first page covers all the rows. The explorer has a sample, if they are too many."""
    state = _packed(scene)
    while (size := len(state["_data"])) > REPORT_BYTES and len(scene.shown) > _FEWEST_ROWS:
        scene.show_at_most(max(int(_MARGIN * len(scene.shown) * REPORT_BYTES / size), _FEWEST_ROWS))
        state = _packed(scene)
    _write(scene, path, state | {"selected_rows": [], "report": describe_report(scene)})


def _packed(scene: Scene) -> dict[str, Any]:
    package = Package(scene)
    data = base64.b64encode(zlib.compress(package.data)).decode()
    return {"_scene": package.description, "_data": data}


def _write(scene: Scene, path: PathLike, state: dict[str, Any]) -> None:
    page = _PAGE.format(
        target=html.escape(scene.model.target),
        style=assets.style("explorer", "report"),
        rows=count(len(scene.shown), "row"),
        state=json.dumps(state).replace("<", "\\u003c"),  # so that no name can end the script
        script=assets.module("page.js"),
    )
    with atomic_write(path) as file:
        file.write(page.encode())
