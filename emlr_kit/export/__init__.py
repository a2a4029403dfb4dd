"""Compiling a model into an ONNX graph."""

from emlr_kit.export.compile import to_onnx

__all__ = ["to_onnx"]
