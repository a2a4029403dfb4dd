"""The schema of the checks on a model's inputs. docs/file-format.md lists the names."""

import numpy as np

from emlr_kit.core.dates.clock import SHORTEST_STEP
from emlr_kit.core.quality.checks import HABITS, STRIDES, Checks
from emlr_kit.core.quality.zeros import Gauge
from emlr_kit.storage.document import Document, Section

_SIGNED = "mean", "low", "high", "good_low", "good_high", "rest_low", "rest_high"
_SIZES = "spread", "longest_rest", "usual_gap", "wander_rate", "lag_rate", "effect", "lagged_effect"


def gauges_document(gauges: tuple[Gauge, ...]) -> list[Document]:
    return [
        {"name": name, "floor": floor, "group": group, "drops_out": drops_out}
        for name, floor, group, drops_out in gauges
    ]


def read_gauges(columns: Section) -> tuple[Gauge, ...]:
    return tuple(
        Gauge(
            each.get("name", str),
            each.number("floor", low=0),
            each.integer("group"),
            each.get("drops_out", bool),
        )
        for each in (columns.sections("gauges") if "gauges" in columns else ())
    )


def checks_document(checks: Checks) -> Document | None:
    if not len(checks.habits):
        return None
    return {
        **{name: checks.habits[name].copy() for name in ("position", *_SIGNED, *_SIZES)},
        "precision": checks.precision,
        "limit": checks.limit,
        "coarse_errors": checks.coarse_errors,
        "step": None if np.isnan(checks.step) else checks.step,
    }


def read_checks(model: Section, n_inputs: int) -> Checks:
    """A model that was saved without checks has none."""
    if "checks" not in model:
        return Checks.none()
    saved = model.section("checks")
    habits = np.zeros(saved.length("position", n_inputs), HABITS)
    if saved.length("mean", n_inputs) != len(habits):
        raise saved.refuse("mean", f"and {saved.path}position differ in length")
    habits["position"] = saved.array("position", habits.shape, np.int64, "not negative")
    if (habits["position"] >= n_inputs).any():
        raise saved.refuse("position", "should hold positions among the numeric columns")
    for name in _SIGNED:
        habits[name] = saved.array(name, habits.shape)
    for name in _SIZES:
        habits[name] = saved.array(name, habits.shape, allowed="not negative")
    count = saved.length("precision", len(habits))
    precision = saved.array("precision", (count, count))
    for name, sizes in (("spread", habits["spread"]), ("precision", np.diag(precision))):
        if (sizes <= 0).any():
            raise saved.refuse(name, "should be above zero")
    return Checks(
        habits=habits,
        precision=precision,
        limit=saved.number("limit", low=1),
        coarse_errors=saved.array("coarse_errors", STRIDES.shape, allowed="not negative"),
        step=saved.number("step", low=SHORTEST_STEP) if "step" in saved else np.nan,
    )
