"""A real JupyterLab on loopback, driven through Chromium."""

import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import contextmanager

import nbformat

from tests.browser import PATIENCE, open_page

_OFFLINE = [
    "--LabApp.news_url=None",
    "--LabApp.extension_manager=readonly",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
]
_KERNEL = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"


class Lab:
    def __init__(self, page, folder):
        self.page, self.folder = page, folder

    def command(self, name, arguments=None):
        self.page.evaluate(
            "async ([n, a]) => { await jupyterapp.commands.execute(n, a) }", [name, arguments or {}]
        )

    def start(self, code):
        """Run code in a new last cell, without waiting for it to end. Returns the cell."""
        count = self.page.evaluate(
            """(source) => {
                const notebook = jupyterapp.shell.currentWidget.content;
                const cell = { cell_type: "code", source, metadata: { trusted: true } };
                notebook.model.sharedModel.addCell(cell);
                notebook.deselectAll();
                notebook.activeCellIndex = notebook.widgets.length - 1;
                jupyterapp.commands.execute("notebook:run-cell").catch(() => {});
                return notebook.widgets.length;
            }""",
            code,
        )
        return self.page.locator(".jp-Notebook .jp-Cell").nth(count - 1)

    def kernel(self, method):
        """Interrupt, restart or shut down the kernel."""
        self.page.evaluate(f"async () => {{ await {_KERNEL}.{method}() }}")

    def await_idle(self):
        self.page.wait_for_function(f"{_KERNEL}?.status === 'idle'")

    def python(self, code):
        """Run code in the notebook's kernel, and return what it prints."""
        return self.page.evaluate(
            """async (code) => {
                const kernel = jupyterapp.shell.currentWidget.sessionContext.session.kernel;
                const future = kernel.requestExecute({ code, stop_on_error: false });
                let printed = "";
                future.onIOPub = ({ content }) => (printed += content.text ?? content.evalue ?? "");
                await future.done;
                return printed.trim();
            }""",
            code,
        )

    def await_python(self, code, expected):
        """A click reaches the kernel by another way than code does, and may come second."""
        deadline = time.monotonic() + PATIENCE
        while (printed := self.python(code)) != expected and time.monotonic() < deadline:
            time.sleep(0.05)
        assert printed == expected


@contextmanager
def open_lab(folder, cells, **page_options):
    """Open a notebook with these cells, and run them."""
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, folder / "test.ipynb")
    (folder / "config/labconfig").mkdir(parents=True)
    disabled = {"disabledExtensions": {"@jupyterlab/apputils-extension:announcements": True}}
    (folder / "config/labconfig/page_config.json").write_text(json.dumps(disabled))
    token = secrets.token_hex()
    places = {
        f"JUPYTER_{name}_DIR": str(folder / name.lower()) for name in ("CONFIG", "DATA", "RUNTIME")
    }
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1"]
    with open_page(**page_options) as page:
        server = subprocess.Popen(
            [*command, "--LabApp.expose_app_in_browser=True", *_OFFLINE],
            cwd=folder,
            env=os.environ | places | {"JUPYTER_TOKEN": token, "PYTHONPATH": os.getcwd()},  # noqa: PTH109
        )
        try:
            page.set_default_timeout(120_000)  # the kernel may have to compile
            page.goto(f"{_address(folder / 'runtime', server)}lab/tree/test.ipynb?token={token}")
            lab = Lab(page, folder)
            lab.await_idle()
            lab.command("notebook:run-all-cells")
            yield lab
            page.close()
        finally:
            server.terminate()
            server.wait()


def _address(runtime, server):
    for _ in range(20 * PATIENCE):
        assert server.poll() is None, "JupyterLab did not start"
        time.sleep(0.1)
        if any(runtime.glob("jpserver-*-open.html")):
            return json.loads(next(runtime.glob("jpserver-*.json")).read_text())["url"]
    raise TimeoutError("JupyterLab did not start")
