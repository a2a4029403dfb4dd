"""Predicting and learning rows: the one place where the stream's parts meet.

`placing` finds the row that a question or a label is about, `predicting` answers for it, and
`learning` takes its label. `tables` runs those steps over many rows. Python calls them through
`kernels` and `blocks`.
"""
