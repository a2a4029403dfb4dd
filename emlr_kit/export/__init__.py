"""A model for use without Python: ONNX, source code or a workbook, printed from `arithmetic`."""

from emlr_kit.export.onnx.compile import to_onnx
from emlr_kit.export.onnx.running import ExportedGraph
from emlr_kit.export.source import to_source
from emlr_kit.export.writing import SUFFIXES, write_export

__all__ = [
    "SUFFIXES",
    "ExportedGraph",
    "register_converter",
    "to_onnx",
    "to_source",
    "write_export",
]


def register_converter() -> None:
    """Let skl2onnx find `EMLRRegressor` inside a search, a vote, a bag or a stack.

    It needs the extra `pipelines`. A plain `Pipeline` converts without this call.
    """
    from skl2onnx import update_registered_converter

    from emlr_kit.batch.regressor import EMLRRegressor
    from emlr_kit.export.pipelines import convert, declare_outputs

    update_registered_converter(EMLRRegressor, "EMLRRegressor", declare_outputs, convert)
