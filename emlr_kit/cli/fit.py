"""`emlr fit`."""

import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from emlr_kit.batch.regressor import EMLRRegressor
from emlr_kit.cli.console import count, say
from emlr_kit.cli.kinds import Kind
from emlr_kit.cli.options import ReadOptions
from emlr_kit.cli.table import DataTable
from emlr_kit.core.arrays import Floats

_FEWEST_TO_SCORE = 20
_BASELINE_CATEGORIES = 50  # the commonest of each column


def fit(
    data: str,
    target: str,
    output: Path,
    ignore: tuple[str, ...],
    category: tuple[str, ...],
    number: tuple[str, ...],
    max_leaves: int | None,
    classic: int | None,
    reading: ReadOptions,
) -> None:
    table = DataTable(data, [target, *ignore, *category, *number], reading)
    for names, role in [
        ([target], "--target"),
        (ignore, "--ignore"),
        (category, "--category"),
        (number, "--number"),
    ]:
        table.require(names, role)
    y = pd.Series(_finite(table, target, ""), name=target)
    labelled = y.notna().to_numpy()
    if not labelled.any():
        raise ValueError(f"The data has no rows with a value for {target!r}.")
    declared: dict[str, Kind] = dict.fromkeys(number, "numbers")
    declared |= dict.fromkeys(category, "categories")
    kinds = {n: declared.get(n) or table.kind(n) for n in table.names if n not in (target, *ignore)}
    X = _features(table, kinds)[labelled]
    left_out = {name: kind for name, kind in kinds.items() if name not in X}
    say(f"Read {count(len(y), 'row')}; {(~labelled).sum():,} had no target and were left out.")
    _describe(kinds)

    params: dict[str, Any] = {
        "max_leaf_nodes": max_leaves,
        "categorical_features": [name for name in X if kinds[name] == "categories"] or None,
        "n_jobs": -1,
        "verbose": sys.stderr.isatty(),
    }
    model = EMLRRegressor.classic(classic, **params) if classic else EMLRRegressor(**params)
    fitted = model.fit(X, y[labelled]).model_
    if labelled.sum() >= _FEWEST_TO_SCORE:
        _score(model, X, y[labelled])
    model.set_params(n_jobs=None, verbose=False)
    # The codes for missing values go with the model, so that later commands need not be told.
    model._adopt(
        replace(fitted, columns=replace(fitted.columns, left_out=dict(left_out))),
        {"na": reading.na},
    )
    model.save(output)
    say(f"Saved {count(model.n_leaves_, 'equation')}. Read them with: emlr show {output}")


def _features(table: DataTable, kinds: dict[str, Kind]) -> pd.DataFrame:
    remedy = " Or name the column with --ignore or --category."
    columns = {
        name: _finite(table, name, remedy) if kind == "numbers" else table.labels(name)
        for name, kind in kinds.items()
        if kind in ("numbers", "categories")
    }
    if not columns:
        _describe(kinds)
        raise ValueError("Besides the target, the data has no column of numbers or categories.")
    return pd.DataFrame(columns)


def _finite(table: DataTable, name: str, remedy: str) -> Floats:
    values = table.numbers(name, remedy)
    if np.isinf(values).any():
        line = table.cells.index[np.isinf(values).argmax()]
        cell = table.cells.loc[line, name]
        raise ValueError(
            f"Line {line}, column {name!r} is infinite. If that means missing, add --na {cell!r}."
        )
    return values


def _describe(kinds: dict[str, Kind]) -> None:
    groups = defaultdict(list)
    for name, kind in kinds.items():
        groups[
            kind.capitalize() if kind in ("numbers", "categories") else f"Left out ({kind})"
        ].append(name)
    for label in sorted(groups, key=lambda label: (label.startswith("Left"), label != "Numbers")):
        say(f"{label}: {', '.join(groups[label])}")


def _score(model: EMLRRegressor, X: pd.DataFrame, y: pd.Series) -> None:
    held_out = np.random.default_rng(0).permutation(len(y)) < len(y) // 5
    plain = X.select_dtypes("number").copy()
    for name in X.columns.difference(plain.columns):
        for label in X[name].value_counts().index[:_BASELINE_CATEGORIES]:
            plain[f"{name}={label}"] = X[name] == label
    ours = clone(model).fit(X[~held_out], y[~held_out]).predict(X[held_out])
    design = plain.astype(float).fillna(plain[~held_out].mean()).fillna(0)
    design = ((design - design.mean()) / design.std().replace(0, 1)).to_numpy()
    design = np.column_stack([np.ones(len(y)), design])
    line = design[held_out] @ np.linalg.lstsq(design[~held_out], y[~held_out])[0]
    say(f"Error on {count(int(held_out.sum()), 'row')} held out at random:")
    for label, predicted in (("model tree", ours), ("linear regression", line)):
        errors = np.abs(predicted - y[held_out])
        say(f"  {label:<18} RMSE {np.sqrt(np.mean(errors**2)):<10.4g} MAE {errors.mean():.4g}")
