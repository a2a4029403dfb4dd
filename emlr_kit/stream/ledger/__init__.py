"""Which row a question or a label is about, and what was forecast for it.

`entries` numbers the rows and keeps the forecasts that wait for labels. With the user's keys, a row
is simply looked up in it. With none, `by_values` judges which row is meant, and `provisional` lets
a table that got no label be taken back.
"""
