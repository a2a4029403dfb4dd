"""The migration from format version 1 to version 2."""

import math

import numpy as np

from emlr_kit.storage.document import Document, Section
from emlr_kit.storage.version_1_stream import migrate_stream
from emlr_kit.storage.version_2_model import is_classic

_QUANTILES = 104  # coverages in a version 1 table


def migrate(old: Section) -> Document:
    batch = old.section("batch")
    document: Document = {
        "kind": old.get("kind", str),
        "parameters": _parameters(batch),
        "notes": batch.get("notes", dict),
        "model": _model(old),
    }
    if "stream" in old:
        document["stream"] = migrate_stream(old.section("stream"), document["model"])
    return document


def _parameters(batch: Section) -> Document:
    parameters = batch.get("params", dict)
    if is_classic(parameters):  # so that a refit is still the published method
        parameters |= {"robust": False, "target_bounds": None}
    return parameters | {"na_values": _na_values(batch) or None}


def _model(old: Section) -> Document:
    batch = old.section("batch")
    arrays = old.section("model")
    header = batch.section("model")
    columns = header.section("columns")
    numeric = columns.texts("numeric")
    categories = columns.get("categories", dict)
    return {
        **arrays.fields,
        **header.fields,
        "columns": {
            **columns.fields,
            "categories": [{"name": name, "labels": each} for name, each in categories.items()],
            "na_values": _na_values(batch),
            "lags": [],
        },
        "tree": old.get("tree", dict),
        "target_bounds": np.array([-np.inf, np.inf]),
        "validation": "shuffled",
        # Its intervals were symmetric, and did not widen for a missing input.
        "error_quantiles": np.tile(arrays.array("error_quantiles", (_QUANTILES,)), (2, 1)),
        "missing_error": np.zeros(len(numeric) + len(categories)),
        "slope_signs": np.zeros(len(numeric), dtype=np.int64),
        "outliers": np.zeros(0, dtype=np.int64),
        "lag_memory": np.zeros(0),
    }


def _na_values(batch: Section) -> list[float | str]:
    """`emlr fit --na` kept its codes among the notes, as they were typed."""
    typed = batch.get("notes", dict).get("na")
    if not (isinstance(typed, list) and all(isinstance(code, str) for code in typed)):
        return []
    return [_code(text.strip()) for text in typed]


def _code(text: str) -> float | str:
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return text
    return text if math.isnan(number) else number
