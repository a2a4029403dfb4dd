"""A stream with a fixed forgetting factor, as a graph that goes on learning.

Every value in a row's step is a matrix of one row. `gates` and `update` follow the stream's own.
"""
