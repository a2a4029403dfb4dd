"""The `emlr` command."""

from emlr_kit.cli.commands import main

__all__ = ["main"]
