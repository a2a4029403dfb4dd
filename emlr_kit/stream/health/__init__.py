"""How a stream is doing, and whether its frozen partition still fits."""

from emlr_kit.stream.health.report import Health, LeafHealth

__all__ = ["Health", "LeafHealth"]
