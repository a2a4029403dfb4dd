"""Which row a question or a label is about, and what was forecast for it.

`entries` numbers the rows and keeps the forecasts that wait for labels. A row is looked up there by
the user's key, or else by its time. With neither, `by_values` judges which row is meant. Unless the
user has named a key, `provisional` lets a table that got no label be taken back.
"""
