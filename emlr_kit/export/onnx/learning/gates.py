"""The rules of `stream.gates` and `core.quality.live`, as expressions for a graph's variables."""

from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import LARGEST, Flags, Floats
from emlr_kit.core.quality import live
from emlr_kit.core.terms.expressions import (
    Expression,
    clamp,
    constant,
    maximum,
    minimum,
    of_leaf,
    present,
    where,
)
from emlr_kit.export.onnx.learning.affine import Affine
from emlr_kit.export.onnx.learning.operators import (
    FALSE,
    Order,
    Variables,
    X,
    Y,
    any_of,
    inner,
    join,
    not_,
    pick,
)
from emlr_kit.stream import gates as rules
from emlr_kit.stream.gates import Gates

# Times this, a value is above a pair of limits [-low, high] wherever it is outside them.
OUTWARD = constant([[-1.0, 1.0]])
# The variables that an ordinary label reads or moves, and their widths.
LABEL_GATES = {"leaf_limits": 2, "slack": 2, "allowance": 1, "residuals": 2, "last_label": 1}
_ROUNDING = 1e-9


class Inputs(NamedTuple):
    changes: Variables
    wild: Expression
    in_range: Expression


class Label(NamedTuple):
    prediction: Expression
    residual: Expression
    is_at_rest: Expression


class GateRules:
    def __init__(self, gates: Gates, in_equations: Flags) -> None:
        self._gates = gates
        self._used = constant([in_equations]) > 0
        self._bounded = bool(np.isfinite(gates.bounds).any())
        self.tests_bounds = self._bounded and gates.inferred_bounds

    def variables(self) -> dict[str, list[Floats]]:
        """Each variable's parts, of shape (k,) where leaves share them and (leaves, k) if not."""
        gates = self._gates
        own = self._gates.scalars[0]
        scalars = "rows_out_of_range", "confirming_labels", "last_label", "last_far_label"
        bounds = {
            "lower_bound": [gates.bounds[:1]],
            "upper_bound": [gates.bounds[1:]],
            "beyond_bounds": [gates.beyond_bounds],
        }
        return (
            (bounds if self._bounded else {})
            | {
                "lowest_input": [gates.input_limits[0]],
                "highest_input": [gates.input_limits[1]],
                "spread": [gates.spread],
                "excursions": [gates.excursions],
                "last_excursions": [gates.last_excursions],
                "leaf_limits": [gates.output_limits.T * OUTWARD.values],  # these never change
                "slack": [np.array([own["slack_below"], own["slack_above"]])],
                "allowance": [np.array([own["allowance"]])],
                "residuals": [np.array([own["residual"]]), gates.leaf_residuals[:, None]],
            }
            | {name: [np.array([own[name]], dtype=np.float64)] for name in scalars}
        )

    def bound(self, own: Variables, value: Expression) -> Expression:
        return clamp(value, own["lower_bound"], own["upper_bound"]) if self._bounded else value

    def admit_inputs(self, own: Variables, x: Expression) -> Inputs:
        low = own["lowest_input"]
        high = own["highest_input"]
        robust = self._gates.robust
        beyond = present(x) & ((x < low) | (x > high)) & (constant([self._gates.may_widen]) > 0)
        counted = minimum(own["excursions"] + 1, 2 * rules.PERSISTENT)
        width = high - low
        distance = maximum(x - high, low - x)
        wide = width > 0
        persistent = counted >= rules.PERSISTENT
        far = wide & (distance > width * live.CODE_WIDTHS)
        opens = beyond & (abs(x) <= LARGEST)
        reach = width * rules.MARGIN + distance
        if robust:
            unconfirmed = own["confirming_labels"] < live.CONFIRMING_LABELS
            code = far & x.equals(own["last_excursions"]) & unconfirmed
            opens &= persistent & not_(code)
            reach = where(wide, minimum(reach, width), reach)
        low = where(opens & (x < low), low - reach, low)
        high = where(opens & (x > high), high + reach, high)
        spread = (high - low) / where(wide, rules.SPREADS_IN_LIMITS, 2)

        judged = beyond & self._used & (constant(robust) > 0)
        wild = any_of(judged & not_(persistent) & far)
        astray = wild | any_of(judged & persistent & ((x < low) | (x > high)))
        run = where(astray, own["rows_out_of_range"] + 1, 0)
        new_normal = run > self._gates.new_normal_rows
        confirming = astray & self._confirms(x, low, high)
        changes = {
            "lowest_input": low,
            "highest_input": high,
            "spread": where(opens, maximum(own["spread"], spread), own["spread"]),
            "excursions": where(beyond, counted, _calmed(own["excursions"])),
            "last_excursions": where(beyond, x, own["last_excursions"]),
            "rows_out_of_range": run,
            "confirming_labels": where(confirming, own["confirming_labels"] + 1, 0),
        }
        return Inputs(changes, wild & not_(new_normal), new_normal | not_(astray))

    def screen_label(self, own: Variables, label: Label) -> tuple[Variables, Expression]:
        """What judging a label changes, and whether it is refused."""
        if not self._gates.robust:
            return {}, FALSE
        wild = usual_residual(own) * rules.WILD_RESIDUAL
        far = self._is_far(own, label, wild)
        apart = abs(Y - own["last_far_label"])
        fault = far & not_((apart > 0) & (apart <= label.residual * live.AGREEMENT))
        allowance = maximum(own["allowance"], wild)
        too_large = not_(fault) & (label.residual > allowance)
        return {
            "last_far_label": where(far, Y, own["last_far_label"]),
            "allowance": where(too_large, allowance * rules.ALLOWANCE_GROWTH, own["allowance"]),
        }, fault | too_large

    def believe_label(self, own: Variables, label: Label) -> Variables:
        slack = where(own["slack"] > self._gates.least_error, own["slack"], 0)
        changes = self._follow_label(own | {"slack": slack}, label.residual)
        residuals = where(Y.equals(own["last_label"]), own["residuals"], changes["residuals"])
        return changes | {"residuals": residuals}

    def pass_label(
        self, own: Variables, block: Expression, free: Expression, most_residuals: float
    ) -> tuple[Order, Expression]:
        """The test of a label that no gate remarks on, and the `block` of `LABEL_GATES` after it.

        Such a label is new, and is within its leaf's limits, as is the equation's value `free`.
        """
        sources = {block: sum(LABEL_GATES.values()), Y: 1, free: 1}
        # A slack needs closing if it is above zero and at most the least error.
        half = self._gates.least_error * (0.5 + _ROUNDING)
        sizes = abs(Affine(sources)(Y - free, Y - own["last_label"], own["slack"] - half))
        affine = Affine(sources | {sizes: 4})
        residual = pick(sizes, 0)
        opened = own["leaf_limits"] + own["slack"]
        excesses = [Y * OUTWARD - opened, free * OUTWARD - opened, half - pick(sizes, 2, 3)]
        excesses += [residual - own["residuals"] * most_residuals] * self._gates.robust
        excess = affine(*excesses, float(np.finfo(float).tiny) - pick(sizes, 1))
        after = own | self._follow_label(own, residual)
        zeros = constant(np.zeros((1, 2 * len(excesses) + 1)))
        return (excess, zeros), affine.maxima(*(after[name] for name in LABEL_GATES))

    def _follow_label(self, own: Variables, residual: Expression) -> Variables:
        residuals = own["residuals"] + (residual - own["residuals"]) * rules.RESIDUAL_RATE
        beyond = Y * OUTWARD - own["leaf_limits"]
        return {
            "slack": maximum(own["slack"] * rules.SLACK_FADE, beyond * rules.SLACK_MARGIN),
            "allowance": maximum(
                own["allowance"] * rules.ALLOWANCE_FADE, residual * rules.ALLOWANCE_OVER_LAST
            ),
            "residuals": maximum(residuals, self._gates.least_error),
            "last_label": Y,
        }

    def test_bounds(self, own: Variables) -> Variables:
        """Give up an inferred bound that believed labels keep passing."""
        if not self.tests_bounds:
            return {}
        low, high = own["lower_bound"], own["upper_bound"]
        beyond = Y * OUTWARD - join(low, high) * OUTWARD > pick(own["residuals"], 0)
        counts = where(beyond, own["beyond_bounds"] + 1, _calmed(own["beyond_bounds"]))
        return {
            "beyond_bounds": counts,
            "lower_bound": where(pick(counts, 0) >= rules.PERSISTENT, -np.inf, low),
            "upper_bound": where(pick(counts, 1) >= rules.PERSISTENT, np.inf, high),
        }

    def _confirms(self, x: Expression, low: Expression, high: Expression) -> Expression:
        level = of_leaf(self._gates.equations[:, :1], "batch_level")
        slopes = of_leaf(self._gates.equations[:, 1:], "batch_slopes")
        centre = of_leaf(self._gates.centre, "centre")
        usable = abs(x) <= LARGEST
        held = clamp(x, low, high)
        error = Y - level - inner(where(usable, held - centre, 0), slopes)
        return abs(error - inner(where(usable, x - held, 0), slopes)) < abs(error)

    def is_at_rest(self, has_dead_zero: Expression) -> Expression:
        idle = has_dead_zero | any_of(present(X) & (abs(X) <= constant([self._gates.idle_inputs])))
        return Y.equals(0) | (idle & (abs(Y) <= self._gates.resting_label))

    def _is_far(self, own: Variables, label: Label, wild: Expression) -> Expression:
        width = self._gates.highest - self._gates.lowest
        limits = constant([[-self._gates.lowest, self._gates.highest]]) + own["slack"]
        size = minimum(abs(Y), abs(label.prediction)) * live.FAR_SIZES
        far_off = minimum(live.FAR_WIDTHS * width, maximum(size, minimum(width, wild)))
        possible = not_(label.is_at_rest) & (constant(width) > 0)
        return any_of(limits < Y * OUTWARD) & possible & (label.residual > far_off)


def usual_residual(own: Variables) -> Expression:
    """The stream's or the leaf's, whichever is larger."""
    return maximum(pick(own["residuals"], 0), pick(own["residuals"], 1))


def _calmed(count: Expression) -> Expression:
    return maximum(count - rules.CALM, 0)
