"""python -m benchmarks.onnx_speed: 256 leaves × 20 features in float32, beside a plain tree."""

import numpy as np
import skl2onnx
from sklearn.tree import DecisionTreeRegressor

from benchmarks.shared import report, seconds
from emlr_kit import EMLRRegressor, to_onnx
from emlr_kit.export.onnx.running import open_session

if __name__ == "__main__":
    X = np.random.default_rng(0).normal(size=(100_000, 20)).astype(np.float32)
    y = np.sin(2 * X).sum(axis=1)
    model = EMLRRegressor(max_leaf_nodes=256, prune=False).fit(X[:30_000], y[:30_000])
    plain = DecisionTreeRegressor(max_leaf_nodes=256).fit(X[:30_000], y[:30_000])
    assert model.n_leaves_ == plain.get_n_leaves() == 256
    graphs = (
        skl2onnx.to_onnx(plain, X[:1]),
        *(to_onnx(model, np.float32, flag) for flag in (False, True)),
    )
    figures = []
    for rows, repeats in ((X[:1], 2_000), (X, 3)):
        peer, ours, portable = (
            seconds(
                lambda s=session, x=rows, n=repeats: [s.run(None, {"X": x}) for _ in range(n)], 9
            )
            for session in map(open_session, graphs)
        )
        figures.append(
            (f"{len(rows):,} rows / plain tree (portable: {portable / peer:.1f})", ours / peer, 3)
        )
    report(figures)
