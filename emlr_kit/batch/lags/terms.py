"""From the lags that are named or searched for, to the model's terms."""

from emlr_kit.batch.lags.choices import Named
from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.core.quality.ranges import good_range
from emlr_kit.core.terms.lags import Lag


def make_lags(data: TrainingSet, named: list[Named]) -> list[Lag]:
    return [
        Lag(data.columns.inputs[source], delay, time_constant, *good_range(data.rows[:, source]))
        for source, delay, time_constant in sorted(set(named))
    ]
