"""The replaceable part of a stream: how its equations learn. See `contract`."""

from types import ModuleType

from emlr_kit.core.compiler import by_class
from emlr_kit.core.model import Model
from emlr_kit.stream.learners import adaptive, fixed

Learner = adaptive.Adaptive | fixed.Fixed
_MODULES: dict[type, ModuleType] = {adaptive.Adaptive: adaptive, fixed.Fixed: fixed}


def start(model: Model, forgetting: float | str, robust: bool) -> Learner:
    if forgetting == "auto":
        return adaptive.start(model, robust)
    return fixed.start(model, float(forgetting))


def module_of(learner: Learner) -> ModuleType:
    return _MODULES[type(learner)]


# In a kernel, these call the learner's own. `contract` gives their arguments.
forecast = by_class({kind: module.forecast for kind, module in _MODULES.items()})
update = by_class({kind: module.update for kind, module in _MODULES.items()})
