"""The seeds of seeded tests. Set EMLR_SEEDS=20 to run each of them over twenty."""

import os

import pytest


def seeds(usual):
    """Parametrise a test by `seed`, over `usual` seeds, or over EMLR_SEEDS if that is more."""
    count = max(usual, int(os.environ.get("EMLR_SEEDS", 0)))
    return pytest.mark.parametrize("seed", range(count))
