"""What leaves Python is the whole model, even where it leaves as words."""

import math
import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from emlr_kit import EMLRRegressor, OnlineEMLR, load, to_onnx
from emlr_kit.cli import main
from emlr_kit.export import ExportedGraph
from tests.plants import lagging, regimes
from tests.seeds import seeds


def hard_day(seed):
    """A fitted model with codes and a bound, and rows that are missing, coded and far out."""
    rng, (X, y) = np.random.default_rng(seed), regimes(seed=seed)
    X.loc[rng.random(len(X)) < 0.05, "feed"] = -200
    model = EMLRRegressor(max_leaf_nodes=8, na_values=[-200], target_bounds=(0, None))
    later = pd.DataFrame(rng.normal(0.5, 1.5, (2000, 3)), columns=X.columns)
    later = later.mask(rng.random(later.shape) < 0.1, rng.choice([np.nan, -200, 9999], later.shape))
    return model.fit(X, y.clip(lower=0)), later


def span(words):
    low = re.search(r"within (\S+) and|at (\S+) or more", words)
    high = re.search(r" and (\S+)|at (\S+) or less", words)
    return float(low[1] or low[2]) if low else -math.inf, float(
        high[1] or high[2]
    ) if high else math.inf


def read_summary(text, row):
    """Predict a row as a reader of the summary would, who has nothing else."""
    codes = map(float, re.search(r"These values mean missing: (.*)\.", text)[1].split(", "))
    row = dict(row.replace(list(codes), np.nan))
    limits = dict(re.findall(r"^  (\w+) (within .*)", text.split("each input is held:")[1], re.M))
    answers = []
    passing = dict(re.findall(r"A missing (\w+) passes its test in \w+ (.*)\.", text))
    by_leaf = {}
    for line in filter(None, text.split("takes for a missing value:\n")[1].splitlines()):
        name, *cells = re.split(r"\s{2,}", line.strip())
        by_leaf.setdefault(name, []).extend(map(float, cells))
    for number, leaf in enumerate(re.findall(r"^Leaf .*?(?=\n\n)", text, re.M | re.S)):
        for condition in re.search(r"if +(.*)", leaf)[1].split(" and "):
            name = next(name for name in row if name in condition)
            if math.isnan(row[name]):
                passes = str(number) in passing.get(name, "").split(", ")
                holds = passes or re.search(r"(or|is) missing", condition)
            else:
                holds = eval(
                    re.sub(r" or missing", "", condition)
                    .replace("is missing", "!= " + name)
                    .replace("is not missing", "== " + name),
                    {},
                    row,
                )
            if not holds:
                break
        else:
            values = {name: np.clip(row[name], *span(words)) for name, words in limits.items()}
            values |= {name: by_leaf[name][number] for name in values if math.isnan(row[name])}
            value = eval(f"({leaf.partition(' = ')[2]})", {}, values)
            ends = (by_leaf[f"{end} prediction"][number] for end in ("lowest", "highest"))
            answers.append(np.clip(value, *ends))
    (answer,) = answers
    return answer


@seeds(3)
def test_the_summary_reproduces_predict(seed):
    model, later = hard_day(seed)
    later = later[:300]
    for digits, tolerance in ((None, 1e-9), (6, 1e-3)):
        text = model.summary(digits=digits)
        found = [read_summary(text, row) for _, row in later.iterrows()]
        np.testing.assert_allclose(found, model.predict(later), atol=tolerance)


@seeds(3)
def test_the_leaves_reproduce_predict(seed):
    model, later = hard_day(seed)
    cells, found = later.replace(-200, np.nan), pd.Series(0.0, later.index)
    for leaf in model.leaves():
        inside, value = pd.Series(True, later.index), leaf.intercept
        for name, bound in leaf.bounds.items():
            within = (cells[name] > bound.low) & (cells[name] <= bound.high)
            inside &= within | (cells[name].isna() & bound.missing)
        for name, slope in leaf.coefficients.items():
            value += slope * cells[name].clip(*leaf.input_limits[name]).fillna(leaf.fill[name])
        found += inside * np.clip(value, *leaf.limits)
    np.testing.assert_allclose(found, model.predict(later), atol=1e-9)


def test_codes_from_the_command_line_reach_the_graph(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = regimes(800)
    X.loc[::7, "air"] = -200
    X.assign(output=y).to_csv("log.csv", index=False)
    for command in (
        "fit log.csv --target output --na -200 -o plant.emlr",
        "export plant.emlr -o plant.onnx",
        "predict plant.emlr log.csv -o predicted.csv",
    ):
        assert CliRunner().invoke(main, command).exit_code == 0
    found = ExportedGraph("plant.onnx").run(X)["prediction"]
    np.testing.assert_allclose(found, pd.read_csv("predicted.csv").prediction, atol=1e-6)
    np.testing.assert_allclose(found, load("plant.emlr").predict(X.replace(-200, np.nan)))


@seeds(3)
def test_an_exported_stream_lasts(seed):
    """Its noise wanders, so that the next row is best predicted by the last label."""
    rng = np.random.default_rng(seed)
    series = pd.DataFrame(rng.normal(size=(6000, 3)))
    X = 14 * series[[0, 1]].ewm(alpha=0.01, adjust=False).mean().add_prefix("x")
    y = 3 * X.x0 - 2 * X.x1 + 3 * series[2].ewm(alpha=0.05, adjust=False).mean()
    online = OnlineEMLR(EMLRRegressor().fit(X[500:3000], y[500:3000]))
    online.learn_many(X[3000:5000], y[3000:5000])
    found = ExportedGraph(to_onnx(online, coverage=0.9)).run(X[5000:])
    np.testing.assert_allclose(
        found["prediction"], online.snapshot(long_term=True).predict(X[5000:])
    )
    assert np.abs(found["prediction"] - y[5000:]).mean() < 0.35 * y[5000:].std()
    assert y[5000:].between(found["lower"], found["upper"]).mean() > 0.7


def test_the_lags_that_a_fit_found_reach_the_graph():
    X, y = lagging(2500)
    model = EMLRRegressor(lags="auto").fit(X[:2000], y[:2000])
    assert model.model_.columns.lags
    graph = ExportedGraph(to_onnx(model))
    np.testing.assert_allclose(graph.run(X)["prediction"], model.predict(X), rtol=1e-9)
    with pytest.raises(ValueError, match="oldest first"):
        graph.run(X.set_index(pd.date_range("2024", periods=len(X), freq="h"))[::-1])

    # One that learns goes on from the end of the history, so its first rows are right too.
    learning = ExportedGraph(to_onnx(OnlineEMLR(model, forgetting=0.999), learning=True))
    found = learning.run(X[2000:], y[2000:])["prediction"]
    assert np.abs(found - y[2000:]).max() < 0.6
