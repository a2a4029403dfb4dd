"""Run the examples in the manual: each page's `python` and `sh` blocks, in order, in one folder.

In a guide, a `text` block quotes lines that the block before it prints, with "..." for lines left
out. After a change that moves the figures, EMLR_RENEW=1 rewrites the quoted lines.
"""

import contextlib
import difflib
import io
import os
import re
import shlex
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
from click.testing import CliRunner

from emlr_kit.cli import main

ROOT = Path(__file__).parents[1]
GUIDES = sorted(ROOT.glob("docs/guides/*.md"))
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *GUIDES]
BLOCK = re.compile(r"^```(python|sh|text)\n(.*?)^```", re.M | re.S)
NUMBER = re.compile(r"(?<= )\d{1,3}(?:,\d{3})+(?:\.\d+)?|-?\d+(?:\.\d+)?")


def has_examples(page):
    return any(language != "text" for language, _ in BLOCK.findall(page.read_text("utf-8")))


def bash(script, given=b""):
    command = ["bash", "-euo", "pipefail", "-c", script]
    return subprocess.run(command, input=given, stdout=subprocess.PIPE, check=True).stdout.decode()


def run_in_this_process(line):
    """A new process for each `emlr` would take most of the time. Bash gets the rest of the line."""
    command, *rest = re.split(r"(?= [|>] )", line, maxsplit=1)
    if not command.startswith("emlr "):
        return bash(line)
    with warnings.catch_warnings():
        result = CliRunner().invoke(main, shlex.split(command)[1:], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return bash("".join(["cat", *rest]), result.stdout_bytes) + result.stderr


def run(language, code, names, page):
    """What a block prints."""
    if language == "python":
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(code, page.name, "exec"), names)
        return printed.getvalue()
    if page in GUIDES:
        return "".join(map(run_in_this_process, code.replace("\\\n", "").splitlines()))
    return bash(code)


def as_printed(quoted, printed):
    """The quotation, with each run of lines replaced by the most similar run that was printed."""
    lines = [f"{line.rstrip()}\n" for line in printed.splitlines()]

    def most_similar(part):
        n = part.count("\n")
        runs = ["".join(lines[start : start + n]) for start in range(len(lines))]
        return part if part in runs else difflib.get_close_matches(part, runs, 1, 0)[0]

    return "...\n".join(map(most_similar, re.split(r"^\.\.\.\n", quoted, flags=re.M)))


def assert_quotes(quoted, printed):
    """The words must be the same. A lag search's numbers differ a little between processors."""

    def words(text):
        return NUMBER.sub("#", text).split()

    def numbers(text):
        return [float(number.replace(",", "")) for number in NUMBER.findall(text)]

    advice = f"It now prints:\n{printed}EMLR_RENEW=1 renews that. Reread the sentences about it."
    assert words(quoted) == words(printed), advice
    assert numbers(quoted) == pytest.approx(numbers(printed), rel=0.05, abs=0.005), advice


@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=lambda page: page.name)
def test_examples_run_and_guides_quote_them(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    names, printed = {}, ""
    for language, block in BLOCK.findall(page.read_text("utf-8")):
        if language != "text":
            printed = run(language, block, names, page)
        elif page in GUIDES and os.environ.get("EMLR_RENEW"):
            renewed = page.read_text("utf-8").replace(block, as_printed(block, printed))
            page.write_text(renewed, "utf-8")
        elif page in GUIDES:
            assert_quotes(block, as_printed(block, printed))


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#:]+)[#)]", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
