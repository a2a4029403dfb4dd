"""Updating the leaves of a frozen tree, one row at a time."""
