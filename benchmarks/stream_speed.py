"""python -m benchmarks.stream_speed: time a row, beside River's scaled Hoeffding tree.

The limits are for River 0.28, whose tree is over three times as fast as 0.27's.
"""

import pandas as pd
from river import preprocessing, tree
from threadpoolctl import threadpool_limits

from benchmarks.shared import friedman, report, seconds
from emlr_kit import EMLRRegressor, OnlineEMLR

if __name__ == "__main__":
    model, (X, y) = EMLRRegressor().fit(*friedman(20_000, 10)), friedman(20_000, 10, seed=1)
    pairs = list(zip(X.to_dict("records"), y.tolist(), strict=True))

    log, load = friedman(40_000, 10)
    log["time"] = pd.date_range("2025", periods=len(log), freq="h")
    load += 5 * log["time"].dt.hour.between(8, 17)
    dated_model = EMLRRegressor().fit(log[:20_000], load[:20_000])
    dated_pairs = list(zip(log[20_000:].to_dict("records"), load[20_000:].tolist(), strict=True))

    def predict_then_learn(online, pairs=pairs):
        for row, label in pairs:
            online.predict_one(row)
            online.learn_one(row, label)

    with threadpool_limits(1):
        peer = seconds(
            lambda: predict_then_learn(
                preprocessing.StandardScaler() | tree.HoeffdingTreeRegressor()
            )
        )
        one = seconds(lambda: predict_then_learn(OnlineEMLR(model)))
        dated = seconds(lambda: predict_then_learn(OnlineEMLR(dated_model), dated_pairs))
        many = seconds(lambda: OnlineEMLR(model).learn_many(X, y))
    report(
        [
            ("predict_one and learn_one / Hoeffding tree", one / peer, 0.1),
            ("the same with dated rows / Hoeffding tree", dated / peer, 0.15),
            ("learn_many / Hoeffding tree", many / peer, 0.028),
        ]
    )
