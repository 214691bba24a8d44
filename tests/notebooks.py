"""`python -m tests.notebooks` runs the notebooks and stores them with their outputs. Give paths to run only those.

What is stored needs no script and no style, so that a code host shows it: text, plain tables and small pictures.
"""

import base64
import io
import re
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbformat.v4 import new_output
from PIL import Image

from warpsim.views.plots.style import PIXELS_PER_INCH, SHARP_DPI

NOTEBOOKS = sorted((Path(__file__).parent.parent / "notebooks").glob("*.ipynb"))
COLOURS = 128


def read(path):
    return nbformat.read(path, as_version=4)


def run(path):
    """The notebook as it is to be stored, after a run in an empty folder."""
    notebook = read(path)
    metadata = dict(notebook.metadata)
    with tempfile.TemporaryDirectory() as folder:
        NotebookClient(notebook, timeout=1200, record_timing=False, coalesce_streams=True).execute(cwd=folder)
    notebook.metadata = metadata  # without this Python's version
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [stored for output in cell.outputs for stored in as_stored(output)]
    return notebook


def as_stored(output):
    if output.get("name") == "stderr":  # progress, notices of compiling, and Triton's of its next version
        warnings = [line for line in output.text.splitlines() if "Warning" in line and "triton/knobs" not in line]
        assert not warnings, warnings
        return []
    data = output.get("data", {})
    html = data.get("text/html", "")
    if "image/png" in data:
        return [picture(data["image/png"], data["text/plain"])]
    if 'class="warpsim' in html:
        images = re.findall(r'<img alt="(.*?)" src="data:image/png;base64,(.*?)">', html)
        del data["text/html"]
        return [output, *(picture(png, name) for name, png in images)]
    if html:
        data["text/html"] = re.sub(r'<style.*?</style>\n| style=".*?"', "", html, flags=re.DOTALL)
    return [output]


def picture(png, name):
    image, stream = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB"), io.BytesIO()
    image = image.resize([side * PIXELS_PER_INCH // SHARP_DPI for side in image.size], Image.Resampling.LANCZOS)
    image.quantize(COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=1).save(stream, "png", optimize=True)
    return new_output("display_data", {"image/png": base64.b64encode(stream.getvalue()).decode(), "text/plain": name})


if __name__ == "__main__":
    for path in sys.argv[1:] or NOTEBOOKS:
        print(Path(path).name, flush=True)
        nbformat.write(run(path), path)
