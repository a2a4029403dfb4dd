"""The JavaScript and CSS, as they ship."""

import re
from importlib.resources import files

_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(\w+\.js)";\n', re.MULTILINE)


def read(name: str) -> str:
    return (files(__package__) / "static" / name).read_text(encoding="utf-8")


def module(name: str) -> str:
    """A module joined with those it imports, since a widget is sent as one text."""
    texts: dict[str, str] = {}

    def include(name: str) -> None:
        text = read(name)
        for imported in _IMPORT.findall(text):
            if imported not in texts:
                include(imported)
        texts[name] = _IMPORT.sub("", text)

    include(name)
    return "\n".join(texts.values())
