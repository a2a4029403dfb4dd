"""Fitting a tree and its leaves to a table."""
