import _thread
import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_info, threadpool_limits

from emlr_kit import EMLRRegressor
from emlr_kit.batch.splits import growth
from emlr_kit.batch.workers import start_workers
from tests.plants import messy, regimes


@pytest.mark.parametrize("estimator", [EMLRRegressor(), EMLRRegressor.classic(20)], ids=repr)
def test_scikit_learn_checks(estimator):
    results = check_estimator(estimator, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 45


def test_pipeline_and_grid_search():
    pipeline = make_pipeline(StandardScaler(), EMLRRegressor())
    grid = {"emlrregressor__max_leaf_nodes": [1, 3]}
    search = GridSearchCV(pipeline, grid, cv=3, n_jobs=2).fit(*regimes(900))
    assert search.best_params_ == {"emlrregressor__max_leaf_nodes": 3}


def curved(n=3000):
    X, y = regimes(n, noise=0.05)
    return X, y + 3 * np.sin(8 * X.air)


def test_limits_on_the_tree():
    X, y = curved()
    assert EMLRRegressor(max_leaf_nodes=7).fit(X, y).n_leaves_ == 7
    assert EMLRRegressor(max_depth=2).fit(X, y).model_.tree.depth == 2
    for least, rows in [(200, 200), (0.1, 300)]:
        model = EMLRRegressor(min_samples_leaf=least).fit(X, y)
        assert rows <= np.bincount(model.apply(X)).min() < 2 * rows


def test_split_and_linear_features():
    X, y = curved()
    model = EMLRRegressor(split_features=["load"], linear_features=["air", 2]).fit(X, y)
    assert {name for leaf in model.leaves() for name in leaf.bounds} == {"load"}
    assert {name for leaf in model.leaves() for name in leaf.coefficients} == {"air", "feed"}
    assert not model.model_.slopes[:, 0].any()
    assert EMLRRegressor(split_features=[]).fit(X, y).n_leaves_ == 1
    steps = EMLRRegressor(linear_features=[]).fit(X, y)
    assert len(np.unique(steps.predict(X))) == steps.n_leaves_ > 10


def test_importances(messy_model):
    importances = dict(
        zip(messy_model.feature_names_in_, messy_model.feature_importances_, strict=True)
    )
    assert sum(importances.values()) == pytest.approx(1)
    assert importances["time"] == importances["one"] == 0
    assert (
        min(importances["temp"], importances["fuel"], importances["pressure"])
        > importances["bypass"]
        > 0
    )


X, Y = regimes(40)


@pytest.mark.parametrize(
    ("params", "arguments", "message"),
    [
        ({}, (X[:0], Y[:0]), "no rows"),
        ({}, (X, None), "y is None"),
        ({}, (X, Y.mask(Y.index == 3)), "missing.*position 3"),
        ({}, (X, Y[:5]), "40 rows.*has 5"),
        ({}, (X, ["high"] * 40), "'y' must hold numbers, but has 'high'"),
        ({}, (X.assign(air=np.inf), Y), "'air' has inf"),
        ({}, (X, Y, -np.ones(40)), "negative"),
        ({}, (X.set_axis(["a", "a", "b"], axis=1), Y), "'a' appears more than once"),
        ({}, (X.assign(air=[*X.air[1:], "n/a"]), Y), "'air' holds numbers and also 'n/a'"),
        ({}, (X.assign(air=X.air.astype(str)), Y), "'air' holds numbers as text"),
        ({}, (np.zeros((2, 2001)), [0, 1]), "limit is 2,000"),
        (
            {},
            (pd.DataFrame({"id": [f"k{i}" for i in range(10_001)]}), np.zeros(10_001)),
            "'id'.*limit",
        ),
        ({"split_features": ["lod"]}, (X, Y), "'lod'.*'load'"),
        ({"linear_features": ["fuel"]}, messy(40), "'fuel', which is not a numeric"),
        ({"criterion": "gini"}, (X, Y), "criterion must be"),
        ({"max_depth": 0}, (X, Y), "max_depth must be"),
        ({"shrinkage": -1}, (X, Y), "shrinkage must be"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(params, arguments, message):
    model = EMLRRegressor().fit(X, Y).set_params(**params)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.fit(*arguments)
    assert pickle.dumps(model) == before


def test_a_tree_too_large_for_memory_is_refused():
    wide = np.random.default_rng(0).normal(size=(150, 2000))
    with pytest.raises(ValueError, match="too much memory"):
        EMLRRegressor.classic(2).fit(wide, wide[:, 0])


def test_an_unfitted_model_says_so(tmp_path):
    model = EMLRRegressor()
    for call in (model.summary, model.leaves, lambda: model.save(tmp_path / "m")):
        with pytest.raises(NotFittedError):
            call()
    assert not list(tmp_path.iterdir())


def test_no_rows_get_no_predictions(regime_model):
    assert regime_model.predict(X[:0]).shape == (0,)
    assert regime_model.predict_interval(X[:0]).shape == (0, 2)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_interrupted_fit_stops_and_leaves_the_old_model(monkeypatch, n_jobs):
    model = EMLRRegressor(n_jobs=n_jobs).fit(X, Y)
    fitted, threads, calls, partition = model.model_, threading.active_count(), [], growth.partition

    def interrupting(*arguments):
        calls.append(partition(*arguments))
        if len(calls) == 3:
            _thread.interrupt_main()

    monkeypatch.setattr(growth, "partition", interrupting)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*regimes(100_000))
    assert len(calls) < 10
    assert model.model_ is fitted
    assert threading.active_count() <= threads


def test_progress_bar(capsys):
    EMLRRegressor(verbose=True).fit(X, Y)
    assert "100%" in capsys.readouterr().err


def test_an_array_after_a_table_gets_scikit_learns_warning(regime_model):
    for method in (regime_model.predict, regime_model.apply, regime_model.predict_interval):
        with pytest.warns(UserWarning, match="X does not have valid feature names") as caught:
            method(X.to_numpy())
        assert caught[0].filename == __file__


def test_overlapping_fits_leave_blas_as_it_was():
    def blas_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        first, second = start_workers(None, False), start_workers(None, False)
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == {2}
        with parallel_config("threading"):
            GridSearchCV(EMLRRegressor(), {"max_depth": [1, 2, 3]}, n_jobs=4).fit(*regimes(600))
        assert blas_threads() == {2}
