"""A row's time: `clock` makes it a number, and `calendar` reads that on the plant's own clock.

`zones` and `holidays` make the tables that a model keeps, and `durations` reads and spells spans.
"""
