"""The one stage that decides whether a reading or a label is sound.

`codes` has the values that are declared to mean missing, `recognition` those that look like a
logger's fault codes, and `ranges` the limits beyond which a column's value is no reading.
"""
