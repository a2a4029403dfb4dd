"""Draw the guides' pictures again, by running their notebooks:  python docs/guides/draw.py

A cell's figure is saved here if the cell's metadata names a `picture`.
"""

import base64
import io
from pathlib import Path

import nbclient
import nbformat
from PIL import Image

HERE = Path(__file__).parent
NOTEBOOKS = HERE.parents[1] / "notebooks"
COLOURS = 200  # a palette makes the files much smaller

for path in sorted(NOTEBOOKS.glob("*.ipynb")):
    notebook = nbformat.read(path, as_version=4)
    if cells := [cell for cell in notebook.cells if "picture" in cell.metadata]:
        nbclient.execute(notebook, cwd=NOTEBOOKS)
    for cell in cells:
        image = Image.open(io.BytesIO(base64.b64decode(cell.outputs[-1].data["image/png"])))
        small = image.convert("RGB").quantize(COLOURS, Image.Quantize.MAXCOVERAGE)
        small.save(HERE / f"{cell.metadata.picture}.png", optimize=True)
