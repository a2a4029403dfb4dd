"""What docs/architecture.md says of the source. import-linter checks the layers."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "emlr_kit"
MODULES = {path: ast.parse(path.read_text("utf-8")) for path in SOURCE.rglob("*.py")}


def package_of(path):
    return path.relative_to(SOURCE).parts[0]


def is_private(name):
    return name.startswith("_") and not name.endswith("_")


def test_no_folder_has_more_than_16_modules():
    for folder in {path.parent for path in SOURCE.rglob("*.*")}:
        assert len([*folder.glob("*.py"), *folder.glob("*.js")]) <= 16, folder


def test_no_package_uses_anothers_private_names():
    defined, used = {}, set()
    for path, module in MODULES.items():
        for node in ast.walk(module):
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                defined.setdefault(node.name, set()).add(package_of(path))
            elif isinstance(node, ast.ImportFrom):
                used |= {(each.name, package_of(path)) for each in node.names}
            elif isinstance(node, ast.Name | ast.Attribute):
                name = node.id if isinstance(node, ast.Name) else node.attr
                if isinstance(node.ctx, ast.Store):
                    defined.setdefault(name, set()).add(package_of(path))
                else:
                    used.add((name, package_of(path)))
    assert not {
        (name, user)
        for name, user in used
        if is_private(name) and user not in defined.get(name, {user})
    }


def test_every_imported_package_is_declared():
    def normal(name):
        return re.match(r"[\w.-]+", name)[0].lower().replace("_", "-")

    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = [project["optional-dependencies"][each] for each in ("widgets", "pipelines", "dask")]
    declared = {normal(each) for group in (project["dependencies"], *extras) for each in group}
    imported = {
        name.split(".")[0]
        for module in MODULES.values()
        for node in ast.walk(module)
        if isinstance(node, ast.Import | ast.ImportFrom)
        for name in ([node.module] if hasattr(node, "module") else [n.name for n in node.names])
    }
    providers = packages_distributions()
    outside = imported - sys.stdlib_module_names - {"emlr_kit"}
    assert not {name for name in outside if declared.isdisjoint(map(normal, providers[name]))}
