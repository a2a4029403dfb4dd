"""The explorer as one HTML page that needs no network and no Python."""

import base64
import html
import json
from collections.abc import Sequence

from emlr_kit.storage.files import PathLike, atomic_write
from emlr_kit.widgets import assets
from emlr_kit.widgets.packing import Package
from emlr_kit.widgets.scene import Scene

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'">
<title>Model tree for {target}</title>
<style>{style}</style>
<body class="emlr-page">
<main></main>
<footer>This page holds the model and the {rows:,} rows of data that it shows.
Whoever has the page has those rows.</footer>
<script type="application/json" id="state">{state}</script>
<script type="module">{script}</script>
</html>
"""


def write_page(
    scene: Scene, path: PathLike, leaf: int | None = None, rows: Sequence[int] = ()
) -> None:
    package = Package(scene)
    state = {
        "_scene": package.description,
        "_data": base64.b64encode(package.data).decode(),
        "selected_leaf": leaf,
        "selected_rows": sorted(set(rows).intersection(scene.shown.tolist())),
    }
    page = _PAGE.format(
        target=html.escape(scene.model.target),
        style=assets.style("explorer"),
        rows=len(scene.shown),
        state=json.dumps(state).replace("<", "\\u003c"),  # so that no name can end the script
        script=assets.module("page.js"),
    )
    with atomic_write(path) as file:
        file.write(page.encode())
