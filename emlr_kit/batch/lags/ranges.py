"""A lag's good range is decided in `core.quality`."""

from emlr_kit.core.quality.ranges import good_range

__all__ = ["good_range"]
