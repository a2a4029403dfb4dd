"""Saving a part of a stream by a table of the names that the file has for its numbers."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emlr_kit.storage.document import Allowed, Document, Section

_MOST = 2**62  # no count comes near, so sums of counts cannot overflow


class Field(NamedTuple):
    """Where a part holds a saved value, by attributes and then a field, such as "leaves.error".

    `scalars` is an array of one record. A single number is saved as such, and all else as an array.
    """

    path: str
    allowed: Allowed | Literal["positive"] = "finite"
    saved_part: Callable[[Any], NDArray[Any]] = np.asarray  # a view of what the path leads to

    def view(self, part: Any) -> NDArray[Any]:
        steps = self.path.split(".")
        for step in steps:
            part = part[step] if isinstance(part, np.ndarray) else getattr(part, step)
        return self.saved_part(part[0, ...] if "scalars" in steps else part)


Schema = Mapping[str, Field]


def state_document(part: Any, schema: Schema) -> Document:
    views = {name: field.view(part) for name, field in schema.items()}
    return {name: view.copy() if view.ndim else view.item() for name, view in views.items()}


def read_state(saved: Section, part: Any, schema: Schema) -> None:
    """Overwrite a fresh part of the same model.

    A single number that the file lacks keeps its fresh value, so that a release can add one.
    """
    for name, field in schema.items():
        target = field.view(part)
        allowed = "not negative" if field.allowed == "positive" else field.allowed
        if target.ndim:
            target[...] = saved.array(name, target.shape, target.dtype, allowed)
        elif name not in saved.fields:
            continue
        elif target.dtype.kind == "b":
            target[...] = saved.get(name, bool)
        elif target.dtype.kind == "i":
            target[...] = saved.integer(name, 0 if allowed == "not negative" else -1, _MOST)
        else:
            target[...] = saved.number(name, 0 if allowed == "not negative" else -np.inf)
        if field.allowed == "positive" and not target.all():
            raise saved.refuse(name, "should be above zero")
