"""python -m benchmarks.ablation FOLDER... [--only WORD]: the rise in error with each part off.

Each CSV file is a history in time order, with its target last, and perhaps a column `time`.
A part should stay only if it earns 1% in the mean, spread over several data sets, or if a test
needs it.

A part is switched off by patching attributes of the package's modules. Kernels take in constants
when they are compiled, so each of the stream's trials has its own process and compiler cache.
"""

import argparse
import math
import multiprocessing
import os
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pandas as pd

from benchmarks.shared import geometric_mean, logs
from emlr_kit import EMLRRegressor, OnlineEMLR
from emlr_kit.batch.selection import regimes, sizing, tuning
from emlr_kit.core.compiler import inline
from emlr_kit.stream.learners import adaptive, season

FEWEST_STREAM_LABELS = 1_000
# A label is known `delay` rows after its row, and only every `every`-th row gets one.
LABELS = {"prompt": (1, 1), "late": (24, 1), "laboratory": (24, 24)}
PAUSE_ROWS = 500  # for "paused", labels come for this many rows, and then stop for as many
COVERAGE = 0.9
CLEAR_RISE = 2.0  # per cent, in any one column: the data sets that a part helps are counted by it


class Stage(NamedTuple):
    """How the parts of one stage are scored."""

    prepare: Callable[..., Any]  # (X, y) -> what every trial starts from, or None to skip the data
    errors: Callable[..., dict[str, float]]  # (X, y, prepared) -> errors by column
    parts: dict[str, dict[str, Any]]  # by name: the patches, by their paths in emlr_kit


def fit_history(X, y):
    if y.count() < FEWEST_STREAM_LABELS:
        return None
    return EMLRRegressor(lags="auto").fit(X[: len(y) // 5], y[: len(y) // 5])


def stream_errors(X, y, model):
    """Mean absolute errors after the first fifth, and Winkler's score for the intervals."""
    X, y = X[len(y) // 5 :], y[len(y) // 5 :]
    errors, scores = {}, []
    for name, (delay, every) in LABELS.items():
        answers = OnlineEMLR(model, coverage=COVERAGE).replay(
            X, y.where(y.index % every == 0), delay
        )
        errors[name] = (answers.prediction - y).abs().mean()
        scores.append(winkler_score(answers, y))
    paused = np.arange(len(y)) // PAUSE_ROWS % 2 == 1
    predicted = OnlineEMLR(model).replay(X, y.mask(paused)).prediction
    errors["paused"] = (predicted - y)[paused].abs().mean()
    errors["intervals"] = geometric_mean(scores)
    if "time" in X and X["time"].diff().median() <= pd.Timedelta(hours=1):
        known = (X["time"] + pd.Timedelta(hours=12)).dt.ceil("D")  # tomorrow is forecast at noon
        answers = OnlineEMLR(model, coverage=COVERAGE).replay(X, y, known=known)
        errors["day ahead"] = (answers.prediction - y).abs().mean()
        errors["its intervals"] = winkler_score(answers, y)
    return errors


def winkler_score(answers, y):
    beyond = (y - y.clip(answers.lower, answers.upper)).abs()
    return (answers.upper - answers.lower + 2 / (1 - COVERAGE) * beyond).mean()


def future_errors(X, y, parameters):
    """The root mean squared error on each of the last three fifths, fitted on all before it."""
    errors = []
    for fifths in (2, 3, 4):
        start, stop = fifths * len(y) // 5, (fifths + 1) * len(y) // 5
        past = y[:start] if parameters.get("lags") else y[:start].dropna()
        model = EMLRRegressor(**parameters).fit(X.loc[past.index], past)
        errors.append(model.predict(X[:stop])[start:] - y[start:stop])
    return {"future": np.sqrt((pd.concat(errors) ** 2).mean())}


@inline
def never_stale(pace, row, error_ratio):
    return 0.0 if pace.scalars[0].newest_row >= 0 else 1.0


def start_unweighted(model, robust, start=adaptive.start):
    return start(model, robust=False)


ADAPTIVE, ARX = "stream.learners.adaptive", "stream.learners.arx"
NO_COMMON_PART = {f"{ADAPTIVE}.COMMON_DRIFT": adaptive.COMMON_DRIFT._replace(variance=0.0)}
STREAM_PARTS = {
    "Hedge": {"stream.learners.hedge.LEARNING_RATE": 0.0},
    "The batch equations as a rival": {
        f"{ADAPTIVE}.NEXT_ROW_PRIORS": (0.0, *adaptive.NEXT_ROW_PRIORS[1:]),
        f"{ADAPTIVE}.LASTING_PRIORS": (0.0, *adaptive.LASTING_PRIORS[1:]),
    },
    "The slow filter": {f"{ADAPTIVE}.SLOW_DRIFT": adaptive.FAST_DRIFT},
    "The fast filter": {f"{ADAPTIVE}.FAST_DRIFT": adaptive.SLOW_DRIFT} | NO_COMMON_PART,
    "The fast filter's common part": NO_COMMON_PART,
    "The batch fit's covariance": {f"{ADAPTIVE}.BATCH_INFLATION": 0.0},
    "Robust weights": {f"{ADAPTIVE}.start": start_unweighted},
    "The ARX model": {f"{ADAPTIVE}.NEXT_ROW_PRIORS": (*adaptive.NEXT_ROW_PRIORS[:-1], 0.0)},
    "Its coefficients in each leaf": {f"{ARX}.LEAF_VARIANCE": 0.0},
    "Its features' moves": {f"{ARX}.move_scales": lambda model: np.zeros(len(model.spread))},
    "Its season": {"stream.learners.season.SHORTEST": season.ROWS},
    "Its weekly profile": {"stream.learners.season.MOST_WEEK_ROWS": 0},
    "Staleness": {"stream.pace.staleness": never_stale},
    "Sampling bias": {"stream.pace.BIASED_SHARE": np.inf},
    "The batch's head start": {f"{ADAPTIVE}.SPARSE_ROWS": 1e9},
    "Distrust after a fault": {f"{ADAPTIVE}.DISTRUST": 0.0},
    "Taking a step at once": {"stream.gates.LARGEST_STEP": 0.0},
    "Renewing the copies after a change": {"stream.intervals.CHANGED": np.inf},
    "Adaptive widths": {"stream.intervals.WIDTH_STEP": 0.0},
    "Each leaf's running error": {"stream.intervals.SLOW_RATE": 0.0},
    "Each horizon's error": {"stream.horizons.PRIOR_LABELS": 1e9},
    "Smaller steps for late labels": {"stream.intervals.WAITING_LABELS": np.inf},
}


def without_correlation_time(sample, whole, find=sizing.find_regimes):
    """The short stretches keep their least length."""
    found = find(sample, whole)
    is_brief = found.correlation_time < regimes._SHORT_MEMORY
    predictable = found.predictable if is_brief else 1.0  # so that the verdict stays the same
    return found._replace(correlation_time=0.0, predictable=predictable)


def without_short_stretches(sample, longest=None, split=sizing.stretch_splits):
    return split(sample)


def least_error(*arguments, choose=tuning._try):
    """With no standard error, and no margin, nothing ties with the best."""
    no_spread = mock.Mock(ceil=math.ceil, sqrt=lambda count: math.inf)
    with mock.patch.multiple(tuning, math=no_spread, _TIE=0.0):
        return choose(*arguments)


SIZING, TUNING = "batch.selection.sizing", "batch.selection.tuning"
CHOOSING, PROBE = "batch.inputs.choosing", "batch.inputs.probe"
SELECTION_PARTS = {
    "Choosing inputs": {"batch.fitting.useless_columns": lambda *_: set()},
    "Testing their splits on held-out time": {f"{PROBE}._help_when_held_out": lambda *_: True},
    "Their whitened slopes": {f"{CHOOSING}._select_whitened": lambda *given: given[2]},
    "Curves by default": {"batch.curves.fitting._or_curves": lambda splits, *_: splits},
    "Merging neighbouring leaves": {"batch.fitting.merge_neighbours": lambda tree, *_: tree},
    "Dropping negligible regressors": {f"{TUNING}._NEGLIGIBLE_SHARES": ()},
    "The correlation time in the penalty": {f"{SIZING}.find_regimes": without_correlation_time},
    "Testing regimes within themselves": {f"{SIZING}.stretch_splits": without_short_stretches},
    "The one-standard-error rule": {f"{TUNING}._try": least_error},
    "Balancing the totals": {"batch.assembly.balance": lambda model, *_: np.zeros(model.n_leaves)},
    "Growing a large tree": {f"{SIZING}._OUTGROWN": np.inf},
}

LAGS = "batch.lags"
LAG_PARTS = {
    "The whole search": {f"{LAGS}.search._ROUNDS": 0},
    "Further rounds": {f"{LAGS}.search._ROUNDS": 1},
    "Prewhitening": {f"{LAGS}.noise._RATES": ()},
    "Less weight for wild residuals": {f"{LAGS}.noise._WILD": 1e9},
    "The splines": {f"{LAGS}.baseline._MOST_KNOTS": 0},
    "The plain model's curve": {
        f"{LAGS}.baseline._curve": lambda plain, rows, _: np.zeros(len(rows))
    },
    "The start-up transient": {f"{LAGS}.baseline._START_UP": ()},
    "Curved terms": {f"{LAGS}.history.Term.n_slopes": 1},
    "The limit on evidence": {f"{LAGS}.regression._MOST_EVIDENCE": np.inf},
    "Lags in series": {f"{LAGS}.search._in_series": lambda regression, terms, source: terms},
    "One term for a column": {f"{LAGS}.search._simplify": lambda *given: given[:2]},
    "Spreading equal terms apart": {f"{LAGS}.rounding._spread_apart": sorted},
    "The last comparison": {f"{LAGS}.fitting.improvement": lambda before, after: np.inf},
}
STAGES = {
    "stream": Stage(fit_history, stream_errors, STREAM_PARTS),
    "selection": Stage(lambda X, y: {}, future_errors, SELECTION_PARTS),
    "lag search": Stage(lambda X, y: {"lags": "auto"}, future_errors, LAG_PARTS),
}


def trial(stage, part, data):
    """The errors of each data set, with a part off, or with all on if `part` is None."""
    with ExitStack() as patches:
        for path, value in STAGES[stage].parts.get(part, {}).items():
            patches.enter_context(mock.patch(f"emlr_kit.{path}", value))
        return pd.DataFrame({name: STAGES[stage].errors(*each) for name, each in data.items()}).T


def isolated_trial(*arguments):
    with (
        tempfile.TemporaryDirectory() as cache,
        mock.patch.dict(os.environ, NUMBA_CACHE_DIR=cache),
        multiprocessing.get_context("spawn").Pool(1) as pool,
    ):
        return pool.apply(trial, arguments)


def print_table(stage, parts, data):
    """A Markdown table of rises in per cent, as geometric means over the data sets."""
    whole = trial(stage, None, data)
    print(f"\n| Part of the {stage} |", *(f"{name} |" for name in whole), "helps | most |")
    print("| --- " * (len(whole.columns) + 3) + "|")
    for part in parts:
        ratios = (isolated_trial if stage == "stream" else trial)(stage, part, data) / whole
        means = 100 * (geometric_mean(ratios) - 1)
        most = 100 * (ratios.max(axis=1) - 1)
        helps = f"{(most >= CLEAR_RISE).sum()} of {len(most)}"
        cells = [
            part,
            *(f"{mean:z.1f}" for mean in means),
            helps,
            f"{most.max():.0f} on {most.idxmax()}",
        ]
        print("|", " | ".join(cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+")
    parser.add_argument("--only", default="", help="a word in the name of a stage or of a part")
    options = parser.parse_args()
    tables = list(logs(*options.folders))
    for name, stage in STAGES.items():
        if parts := [each for each in stage.parts if options.only in f"{name} {each}"]:
            prepared = {key: (X, y, stage.prepare(X, y)) for key, X, y in tables}
            print_table(
                name, parts, {key: each for key, each in prepared.items() if each[-1] is not None}
            )


if __name__ == "__main__":
    main()
