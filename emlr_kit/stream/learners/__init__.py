"""The replaceable part of a stream: how its equations learn. See `contract`."""

from types import ModuleType
from typing import Any

from numba.extending import overload

from emlr_kit.core.arrays import Floats
from emlr_kit.core.model import Model
from emlr_kit.stream.learners import adaptive, fixed
from emlr_kit.stream.learners.contract import Context, Label

Learner = adaptive.Adaptive | fixed.Fixed
_MODULES: dict[type, ModuleType] = {adaptive.Adaptive: adaptive, fixed.Fixed: fixed}
_INLINED = {"_nrt": False, "forceinline": True}  # as `core.compiler.inline`


def start(model: Model, forgetting: float | str, robust: bool) -> Learner:
    if forgetting == "auto":
        return adaptive.start(model, robust)
    return fixed.start(model, float(forgetting))


def module_of(learner: Learner) -> ModuleType:
    return _MODULES[type(learner)]


def forecast(
    learner: Learner, regressors: Floats, leaf: int, row: int, staleness: float, record: Floats
) -> float:
    """The learner's own `forecast`. In a kernel it is chosen when that is compiled."""
    return float(module_of(learner).forecast(learner, regressors, leaf, row, staleness, record))


def update(
    learner: Learner,
    regressors: Floats,
    spread: Floats,
    label: Label,
    context: Context,
    now: Floats,
    made: Floats,
) -> float:
    """Likewise its `update`."""
    return float(module_of(learner).update(learner, regressors, spread, label, context, now, made))


def _compiled(job: str) -> Any:
    def choose(*arguments: Any) -> Any:
        kernel = getattr(_MODULES[arguments[0].instance_class], job)
        return lambda *arguments: kernel(*arguments)

    return choose


overload(forecast, jit_options=_INLINED, strict=False)(_compiled("forecast"))
overload(update, jit_options=_INLINED, strict=False)(_compiled("update"))
