"""Rules, equations and explanations must say what `predict` does."""

import re

import numpy as np
import pandas as pd
import pytest

from emlr_kit import EMLRRegressor, OnlineEMLR
from emlr_kit.core.rules import Range
from tests.plants import messy, regimes


def admits(condition, value):
    if pd.isna(value):
        return condition.missing
    if isinstance(condition, Range):
        return condition.low < value <= condition.high
    return value in condition.values


def test_leaf_records_reproduce_predict(messy_model):
    X, _ = messy()
    leaves = messy_model.leaves()
    found = []
    for row in X.to_dict("records"):
        (leaf,) = [
            each for each in leaves if all(admits(c, row[n]) for n, c in each.bounds.items())
        ]
        values = {name: leaf.fill[name] if pd.isna(row[name]) else row[name] for name in leaf.fill}
        found.append(
            (leaf.id, leaf.intercept + sum(leaf.coefficients[n] * values[n] for n in values))
        )
    ids, predictions = zip(*found, strict=True)
    assert list(ids) == messy_model.apply(X).tolist()
    assert [leaf.n_rows for leaf in leaves] == np.bincount(ids).tolist()
    np.testing.assert_allclose(predictions, messy_model.predict(X), atol=1e-9)


@pytest.mark.parametrize(("digits", "tolerance"), [(6, 1e-3), (None, 1e-5)])
def test_the_summary_can_be_run_as_written(digits, tolerance):
    X, y = regimes()
    X["air"] += 1e9
    model = EMLRRegressor().fit(X, y)
    pairs = re.findall(r"if   (.*)\n  then yield = (.*)", model.summary(digits))
    assert len(pairs) == model.n_leaves_
    assert any(re.fullmatch(r"[\d.]+ < load <= [\d.]+", rule) for rule, _ in pairs)
    for row, expected in zip(X[:200].to_dict("records"), model.predict(X), strict=False):
        (value,) = [eval(equation, {}, row) for rule, equation in pairs if eval(rule, {}, row)]
        assert value == pytest.approx(expected, abs=tolerance)


def test_terms_add_up_even_when_the_guard_acts(messy_model):
    X = messy(200, seed=1)[0]
    X.loc[::3, "pressure"] = 9e9
    explanations = [messy_model.explain(row) for row in X.to_dict("records")]
    assert [each.leaf for each in explanations] == messy_model.apply(X).tolist()
    assert [each.prediction for each in explanations] == messy_model.predict(X).tolist()
    assert any("guard" in each.terms for each in explanations)
    for each in explanations:
        assert sum(each.terms.values()) == pytest.approx(each.prediction, abs=1e-9)
        assert each.out_of_range or "guard" not in each.terms


def test_a_row_in_any_form(regime_model):
    X, _ = regimes(1)
    forms = X, X.iloc[0], X.iloc[0].to_dict(), X.to_numpy(), X.to_numpy()[0].tolist()
    assert all(regime_model.explain(form) == regime_model.explain(X) for form in forms)
    with pytest.raises(ValueError, match="'feed'"):
        regime_model.explain({"load": 1, "air": 1})


def test_a_row_of_nan_has_one_answer(regime_model):
    row = dict.fromkeys(["load", "air", "feed"], np.nan)
    expected = regime_model.predict(pd.DataFrame([row]))[0]
    assert regime_model.explain(row).prediction == expected
    assert OnlineEMLR(regime_model).predict_one(row) == pytest.approx(expected, abs=1e-12)


def test_names_stay_text():
    X, y = regimes()
    X.columns = ["<img src=x onerror=alert(1)>", "温度 (°C)", "intercept"]
    model = EMLRRegressor().fit(X, y)
    assert all(name in model.summary() for name in X.columns)
    for page in (model._repr_html_(), model._repr_mimebundle_()["text/html"]):
        assert "<img" not in page
        assert "&lt;img src=x" in page
        assert "温度 (°C)" in page
    explanation = model.explain(X[:1])
    assert set(explanation.terms) == {"(intercept)", *X.columns}
