"""Everything that a stream has learned, as arrays of a fixed size.

An equation is a vector [level, slopes] of length p = d + 1. A leaf's own equations are measured
from the leaf's centre, and those that all leaves share from the centre of all the data. Vectors
and the rows of matrices are padded with zeros, to a length q that suits `core.vectors`.
"""

from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import Flags, Floats, Ints, Records

PENDING_ROWS = 8_192  # how many predictions can wait for their labels
BLOCK_ROWS, BLOCKS = 32, 256  # the frozen equations' recent error is kept as means of blocks

# Along the second axis of `State.leaf_vectors`, and of `State.leaf_matrices`.
BATCH, SLOW, FAST, CENTRE = range(4)
FACTOR, FREE = range(2)  # the matrices that a fixed forgetting factor uses instead
# Along the first axis of `State.shared_vectors` and `State.shared_matrices`: SLOW, FAST and
LINE = 0  # one equation with no tree

# The blend adds weighted inputs to the slow prediction. The first five are the differences from
# it of the batch, fast and line predictions, the leaf's recent labels and the last label. The rest
# are the same for every row: each filter's last residual, the label's last change, and three
# running means of the slow filter's residuals.
FAST_INPUT, LAST_LABEL, RESIDUALS, LABEL_CHANGE, MEAN_RESIDUALS, INPUTS = 1, 4, 5, 8, 9, 12
# A row's forecast is its blend inputs and then these.
BASE, PREDICTION, HALF_WIDTH, KEY = range(INPUTS, INPUTS + 4)
FORECAST = INPUTS + 4

# Along the first axis of `State.features`.
LOW, HIGH, MEAN, SPREAD, IN_EQUATIONS, EXCURSIONS, LAST_EXCURSION, UNIT_VARIANCE = range(8)
# UNIT_VARIANCE is the square of a slope of one per spread, or zero where none may be learned.
# Along the first axis of `State.scratch`.
LOCAL, SHARED, LEAF_GAIN, SHARED_GAIN, NOW = range(5)

STREAM = np.dtype(
    [
        # Settings.
        ("forgetting", "f8"),  # zero for "auto"
        ("coverage", "f8"),
        ("robust", "i8"),
        ("guarded", "i8"),
        ("least_error", "f8"),  # no running scale falls below this
        # Counts.
        ("seen", "i8"),  # rows with a usable label
        ("warm_up_rows", "i8"),  # those before them, from which the batch model was fitted
        ("skipped", "i8"),  # rows without one
        ("wild_labels", "i8"),
        ("wild_inputs", "i8"),
        ("predicted", "i8"),
        # Matching labels to predictions.
        ("seen_at_prediction", "i8"),
        ("seen_at_match", "i8"),
        ("last_match", "i8"),
        ("newest_match", "i8"),
        ("last_key", "f8"),
        ("repeats", "i8"),  # how many rows in a row have had the same inputs
        ("rows_out_of_range", "i8"),  # likewise
        # Running means of absolute errors.
        ("error", "f8"),  # of predictions as they were made, over the last few rows
        ("usual_error", "f8"),  # the same, over hundreds
        ("slow_error", "f8"),
        ("fast_error", "f8"),
        ("residual", "f8"),  # of predictions made as the label comes in
        ("filter_residual", "f8", 3),
        ("interval_error", "f8"),
        # The guard and the intervals.
        ("allowance", "f8"),  # a larger residual is taken for a wild label
        ("refused", "i8"),  # labels in a row
        ("slack_below", "f8"),
        ("slack_above", "f8"),
        ("width", "f8"),  # in units of `interval_error`
        # Health.
        ("strain", "f8"),
        ("strained_rows", "f8"),
    ]
)

LEAF = np.dtype(
    [
        ("low", "f8"),
        ("high", "f8"),
        ("noise", "f8"),
        ("label", "f8"),  # the mean of its last few labels
        ("relative_error", "f8"),  # beside the whole stream's
        ("seen", "i8"),
        ("scored", "i8"),
        ("weight", "f8"),
        ("error", "f8"),
        ("strain", "f8"),  # recent residuals over `noise`
        ("strained_rows", "f8"),
        ("traffic", "f8"),  # a fading count of rows, as it stood at the last visit
        ("last_visit", "i8"),
    ]
)


class State(NamedTuple):
    nodes: Records
    category_left: Flags
    stream: Records  # (1,)
    leaves: Records  # (L,)
    features: Floats  # (8, d)
    leaf_vectors: Floats  # (L, 4, q); CENTRE has a leading zero
    leaf_matrices: Floats  # (L, 3, p, q): covariances; or (L, 2, p, p + 1): factors
    shared_vectors: Floats  # (3, q)
    shared_matrices: Floats  # (3, p, q)
    blend: Floats  # (INPUTS + 2, INPUTS): the covariance, the weights, and the remembered inputs
    pending: Floats  # (PENDING_ROWS, FORECAST): a ring of forecasts
    pending_index: Ints  # by a hash of the row: the number of its latest forecast, plus one
    blocks: Floats  # (BLOCKS,): a ring
    scratch: Floats  # (5, at least p + 1 and FORECAST)


WEIGHTS, MEMORY = INPUTS, INPUTS + 1  # rows of `State.blend`
LEARNED = State._fields[2:-1]  # the tree comes with the batch model, and scratch holds nothing
