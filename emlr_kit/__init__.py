"""Regression trees with a readable linear equation in each leaf."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from emlr_kit.batch.regressor import EMLRRegressor
    from emlr_kit.core.comparing.tables import compare, departures
    from emlr_kit.export import register_converter, to_onnx, to_source, write_export
    from emlr_kit.loading import load
    from emlr_kit.storage import ModelFileError
    from emlr_kit.stream.regressor import OnlineEMLR
    from emlr_kit.tables.frames import read_table

__version__ = "0.3.0"
__all__ = [
    "EMLRRegressor",
    "ModelFileError",
    "OnlineEMLR",
    "compare",
    "departures",
    "load",
    "read_table",
    "register_converter",
    "to_onnx",
    "to_source",
    "write_export",
]

# Imported on first use, so that `emlr --help` does not wait for numba, River or ONNX.
_HOMES = {
    "EMLRRegressor": "emlr_kit.batch.regressor",
    "ModelFileError": "emlr_kit.storage",
    "OnlineEMLR": "emlr_kit.stream.regressor",
    "compare": "emlr_kit.core.comparing.tables",
    "departures": "emlr_kit.core.comparing.tables",
    "load": "emlr_kit.loading",
    "read_table": "emlr_kit.tables.frames",
    "register_converter": "emlr_kit.export",
    "to_onnx": "emlr_kit.export",
    "to_source": "emlr_kit.export",
    "write_export": "emlr_kit.export",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
