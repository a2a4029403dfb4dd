"""python -m benchmarks.onnx_learning FOLDER...: the default stream's graph, beside that stream.

Each log's first fifth is fitted with lags="auto". The rest is predicted row by row, with labels as
in `stream_accuracy.LABELS`. The graph runs in onnxruntime, and gets a label with its row's terms.
"""

import sys

import numpy as np
import pandas as pd

from benchmarks.dated_logs import FEWEST_STREAM_LABELS, fit
from benchmarks.shared import geometric_mean, logs, report
from benchmarks.stream_accuracy import LABELS
from emlr_kit import OnlineEMLR, to_onnx
from emlr_kit.export import ExportedGraph

COVERAGE = 0.9


def replay(graph, X, y, delay):
    """Each row's outputs, when a label is known `delay` rows after its row."""
    feeds = graph.feeds(X)
    labelled = np.flatnonzero(~np.isnan(y[: len(y) - delay]))
    terms, parts, start = [], [], 0
    for row, stop in zip([*labelled, None], [*labelled + delay, len(y)], strict=True):
        parts.append(graph.call({name: feed[start:stop] for name, feed in feeds.items()}))
        terms.extend(parts[-1].pop("terms"))
        if row is not None:
            graph.learn(terms[row], y[row])
        start = stop
    return pd.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


def figures(X, y, kinds):
    n = len(y) // 5
    model, truth = fit(X, y[:n], lags="auto"), y[n:].to_numpy()
    proto = to_onnx(OnlineEMLR(model), learning=True, late_labels=True, coverage=COVERAGE)
    for kind in kinds:
        delay, every = LABELS[kind]
        labels = np.where(np.arange(n, len(y)) % every == 0, truth, np.nan)
        graph = replay(ExportedGraph(proto), X[n:], labels, delay)
        stream = OnlineEMLR(model).replay(X[n:], labels, delay)
        errors = [np.nanmean(np.abs(each.prediction - truth)) for each in (graph, stream)]
        yield kind, errors[0] / errors[1]
        for name, each in (("graph", graph), ("stream", stream)):
            missed = (truth < each.lower) | (truth > each.upper)
            yield f"{kind}: {name} missed", missed[~np.isnan(truth)].mean()


def main(folders, kinds):
    data = ((name, X, y) for name, X, y in logs(*folders) if y.count() >= FEWEST_STREAM_LABELS)
    table = pd.DataFrame({name: dict(figures(X, y, kinds)) for name, X, y in data}).T
    print("The graph's MAE over the stream's, and the share that 90% intervals missed:")
    table.loc["mean"] = [
        geometric_mean(table[name]) if name in kinds else table[name].mean() for name in table
    ]
    print(table.round(3).to_string())
    report([("the graph / the stream, with laboratory labels", table.laboratory["mean"], 1.1)])


if __name__ == "__main__":
    folders = [argument for argument in sys.argv[1:] if argument != "--all"]
    if not folders:
        sys.exit(
            f"{__doc__}\nWith --all, prompt and late labels are tried too, which takes minutes."
        )
    main(folders, list(LABELS) if "--all" in sys.argv else ["laboratory"])
