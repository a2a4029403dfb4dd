"""Updating the leaves of a frozen tree, one row at a time."""

from emlr_kit.stream.reading.rows import label_number

__all__ = ["label_number"]
