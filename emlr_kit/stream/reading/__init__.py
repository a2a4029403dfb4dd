"""Turning what users pass into numbers: a row's readings, its key and its time."""
