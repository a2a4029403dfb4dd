"""The JavaScript and CSS, as they ship."""

import posixpath
import re
from importlib.resources import files

_IMPORT = re.compile(r'^import \{[^}]*\} from "(\.[\w./]+\.js)";\n', re.MULTILINE)


def style(*folders: str) -> str:
    return "".join(_read(f"{folder}/style.css") for folder in ("shared", *folders))


def module(name: str) -> str:
    """A module joined with those it imports, since a widget is sent as one text.

    They then share one scope, so no two may give a top-level name to different things.
    """
    texts: dict[str, str] = {}

    def include(name: str) -> None:
        text = _read(name)
        for relative in _IMPORT.findall(text):
            imported = posixpath.normpath(posixpath.join(posixpath.dirname(name), relative))
            if imported not in texts:
                include(imported)
        texts[name] = _IMPORT.sub("", text)

    include(name)
    return "\n".join(texts.values())


def _read(name: str) -> str:
    return files(__package__).joinpath("static", name).read_text(encoding="utf-8")
