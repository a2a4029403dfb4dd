"""A stream as a graph that goes on learning.

`step` says what one row does, and `loop` runs it over the rows. The learner is `least_squares` for
a stream with a number for `forgetting`, and otherwise `mixture`. Every value in a step is a matrix
of one row.
"""
