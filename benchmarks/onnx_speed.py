"""python -m benchmarks.onnx_speed: predicting beside a plain tree, learning beside predicting."""

import numpy as np
import skl2onnx
from sklearn.tree import DecisionTreeRegressor

from benchmarks.shared import report, seconds
from emlr_kit import EMLRRegressor, OnlineEMLR, to_onnx
from emlr_kit.export.onnx.running import open_session


def fitted(leaves, features, dtype, rows):
    """A model with this many leaves, fitted to the first 30,000 of these rows."""
    X = np.random.default_rng(0).normal(size=(rows, features)).astype(dtype)
    y = np.sin(2 * X).sum(axis=1)
    model = EMLRRegressor(max_leaf_nodes=leaves, prune=False, max_inputs="all").fit(
        X[:30_000], y[:30_000]
    )
    assert model.n_leaves_ == leaves
    return model, X, y


def predicting(leaves=256, rows=100_000, calls=2_000):
    """In float32, with 20 features."""
    model, X, y = fitted(leaves, 20, np.float32, rows)
    plain = DecisionTreeRegressor(max_leaf_nodes=leaves).fit(X[:30_000], y[:30_000])
    graphs = (
        skl2onnx.to_onnx(plain, X[:1]),
        *(to_onnx(model, np.float32, flag) for flag in (False, True)),
    )
    for part, repeats in ((X[:1], calls), (X, 3)):
        peer, ours, portable = (
            seconds(
                lambda s=session, x=part, n=repeats: [s.run(None, {"X": x}) for _ in range(n)], 9
            )
            for session in map(open_session, graphs)
        )
        yield f"{len(part):,} rows / plain tree (portable: {portable / peer:.1f})", ours / peer, 3


def learning(leaves=32, rows=32_000, calls=2_000):
    """In float64, with 10 features: one new row a call, with the state handed on."""
    model, X, y = fitted(leaves, 10, np.float64, rows)
    X, y = X[-calls:, None], y[-calls:, None]
    frozen = open_session(to_onnx(model))

    def predict():
        for row in X:
            frozen.run(None, {"X": row})

    def learn(session, labels):
        state = np.zeros(0)
        for row, label in zip(X, labels, strict=True):
            state = session.run(None, {"X": row, "y": label, "state": state})[-1]

    for name, settings, labels in (
        ("the default", {}, y),
        ("no label", {}, y * np.nan),
        ("fixed", {"forgetting": 0.999}, y),
        ("fixed, not robust", {"forgetting": 0.999, "robust": False}, y),
    ):
        session = open_session(to_onnx(OnlineEMLR(model, **settings), learning=True))
        ours = seconds(lambda s=session, y=labels: learn(s, y), 9)
        yield f"a row that learns / one that predicts ({name})", ours / seconds(predict, 9), 4


if __name__ == "__main__":
    report([*predicting(), *learning()])
