"""From the lags that are named or searched for, to the model's terms."""

import math
from collections.abc import Sequence

from emlr_kit.batch.lags.choices import Named
from emlr_kit.batch.lags.history import Term
from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.core.quality.ranges import good_range
from emlr_kit.core.terms.lags import Lag, rows_to_settle


def make_lags(data: TrainingSet, named: list[Named]) -> list[Lag]:
    return [
        Lag(data.columns.inputs[source], delay, time_constant, *good_range(data.rows[:, source]))
        for source, delay, time_constant in sorted(set(named))
    ]


def settling_rows(lags: Sequence[Term]) -> int:
    """How many of the first labels follow from inputs that were not recorded."""
    return math.ceil(max((rows_to_settle(lag.delay, lag.time_constant) for lag in lags), default=0))
