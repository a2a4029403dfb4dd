"""Actual against expected: totals with their intervals, and departures from a model."""
