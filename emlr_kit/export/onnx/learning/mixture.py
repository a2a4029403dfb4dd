"""The learner of a graph from a stream with `forgetting="auto"`. docs/method.md explains it.

Each leaf has two equations: the exported one, and a Kalman filter's. A rival is one of them plus a
bias, which all leaves share, and which follows the rival's errors at its own rate. Hedge weighs the
rivals. `tests/export/learning_twin.py` has the same in NumPy.
"""

import numpy as np

from emlr_kit.core.arrays import Floats
from emlr_kit.core.model import Model
from emlr_kit.core.terms.expressions import Expression, constant, maximum, where
from emlr_kit.export.onnx.learning.operators import (
    ONE,
    Example,
    Forecast,
    Variables,
    Y,
    add_outer,
    inner,
    join,
    pick,
    product,
    reshape,
)
from emlr_kit.export.onnx.learning.signs import obey, signed_sums
from emlr_kit.export.onnx.printer import operator
from emlr_kit.stream.frozen import LEAST_SQUARE, equations_of, unit_variance_of
from emlr_kit.stream.learners import kalman
from emlr_kit.stream.learners.adaptive import FAST_DRIFT, SLOPE_SHARE, Adaptive
from emlr_kit.stream.learners.hedge import LEARNING_RATE, MOST_EVIDENCE

# All rates are for one label, and together they span slow and fast plants at any pace of labels.
BIAS_RATES = 0.0, 0.1, 0.3, 1.0  # the share of its error that a rival adds to its bias
# Gemm holds its factors as float32, which has these exactly.
COVARIANCE_KEPT = 1 - 2**-7  # the rest is replaced by the prior
REGRET_KEPT = 1 - 2**-5
REGRET_RATE = LEARNING_RATE * MOST_EVIDENCE  # for an error of the usual size

_RIVALS = 2 * len(BIAS_RATES)
_EXPORTED = constant(np.repeat([[1], [0]], len(BIAS_RATES), axis=0))  # which rivals use it
_FILTERED = constant(1 - _EXPORTED.values)
_FILTER_ALONE = len(BIAS_RATES)  # the rival that is the filter with no bias


class Mixture:
    """`model` has the stream's lasting equations. The filter goes on from the stream's slow one."""

    n_rivals = _RIVALS

    def __init__(self, learner: Adaptive, model: Model) -> None:
        self._learner = learner
        self._model = model
        self._size = len(model.spread) + 1
        self._signs = None if learner.signs is None else signed_sums(learner.signs.packed)

    def variables(self) -> dict[str, list[Floats]]:
        """As `GateRules.variables`."""
        model = self._model
        exported = equations_of(model)
        slow = kalman.unpadded(self._learner.slow)
        solution = slow[:, kalman.COEFFICIENTS]
        prior = FAST_DRIFT.variance * np.append(1.0, SLOPE_SHARE * unit_variance_of(model))
        covariance = slow[:, kalman.COVARIANCE :] + np.diag(prior)
        return {
            "exported": [exported],
            "equation": [solution if self._signs is None else exported],
            **({} if self._signs is None else {"solution": [solution]}),
            "covariance": [covariance.reshape(model.n_leaves, -1)],
            "drift": [(1 - COVARIANCE_KEPT) * np.diag(prior).ravel()],
            "biases": [np.zeros(_RIVALS)],
            "log_weights": [np.zeros(_RIVALS)],
            "weights": [np.eye(_RIVALS)[0]],  # until a label comes
        }

    def rescale(self, spread: Expression) -> Variables:
        """Follow a change in the inputs' spreads."""
        shares = constant([SLOPE_SHARE * self._model.in_equations])
        slopes = where(spread > 0, shares / maximum(spread * spread, LEAST_SQUARE), 0)
        diagonal = constant(np.eye(self._size) * (1 - COVARIANCE_KEPT) * FAST_DRIFT.variance)
        return {"drift": reshape(diagonal * join(ONE, slopes), 1, -1)}

    def forecast(self, own: Variables, terms: Expression) -> Forecast:
        rivals = inner(inner(terms, own["exported"]), _EXPORTED, own["biases"])
        rivals = inner(inner(terms, own["equation"]), _FILTERED, rivals)
        return Forecast(inner(rivals, own["weights"]), rivals)

    def learn(self, own: Variables, example: Example) -> Variables:
        """Hedge judges the forecasts as they were made, and so finds what late labels are worth."""
        errors = Y - example.now.rivals
        sizes = losses = abs(errors) / example.usual_error
        if example.made is not example.now:
            losses = abs(Y - example.made.rivals) / example.usual_error
        identity = constant(np.eye(_RIVALS))
        log_weights = inner(
            losses, identity, own["log_weights"], alpha=-REGRET_RATE, beta=REGRET_KEPT
        )
        return self._filter(own, example, errors, sizes) | {
            "biases": inner(errors, constant(np.diag(2 * BIAS_RATES)), own["biases"]),
            "log_weights": log_weights,
            "weights": operator("Softmax", log_weights),
        }

    def _filter(
        self, own: Variables, example: Example, errors: Expression, sizes: Expression
    ) -> Variables:
        """As `stream.learners.kalman`. A label that it must skip has infinite noise."""
        terms = example.terms
        solution = own.get("solution", own["equation"])
        error = pick(errors, _FILTER_ALONE)
        noise = ONE
        if self._learner.robust:  # Huber's weight
            noise = maximum(pick(sizes, _FILTER_ALONE), ONE)
        if self._signs is not None:  # it learns with no regard to signs
            error = Y - inner(terms, solution)
        covariance = reshape(own["covariance"], self._size, self._size)
        direction = product(terms, covariance)
        variance = inner(direction, terms, noise)
        if example.is_unsound is not None:
            variance = where(example.is_unsound, np.inf, variance)
        gain = direction / variance
        covariance = add_outer(covariance, gain, direction, -COVARIANCE_KEPT, COVARIANCE_KEPT)
        solution = add_outer(solution, error, gain)
        changes = {"covariance": reshape(covariance, 1, -1) + own["drift"], "equation": solution}
        if self._signs is not None:
            moves = product(self._signs, reshape(changes["covariance"], self._size, self._size))
            equation = obey(self._signs, solution, inner(moves, self._signs), moves)
            changes |= {"solution": solution, "equation": equation}
        return changes
