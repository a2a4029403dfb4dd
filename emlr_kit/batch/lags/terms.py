"""From the lags that are named or searched for, to the model's terms."""

from emlr_kit.batch.lags.choices import Choice
from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.core.quality.ranges import good_range
from emlr_kit.core.terms.lags import DatedLag, Lag


def make_lags(data: TrainingSet, choice: Choice) -> list[Lag]:
    ranges = {each: good_range(data.rows[:, each]) for each in {lag.source for lag in choice.named}}
    lags: list[Lag] = []
    for source, delay, time_constant in sorted(set(choice.named)):
        length = int(delay) if delay % 1 == 0 else delay
        fields = data.columns.inputs[source], length, time_constant, *ranges[source]
        step = choice.row_seconds
        lags.append(Lag(*fields) if step is None else DatedLag(*fields, step))
    return lags
