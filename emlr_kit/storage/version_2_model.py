"""A version 2 model, as version 3 has it."""

from emlr_kit.storage.document import Document, Section


def is_classic(parameters: Document) -> bool:
    published = {"criterion": "squared_error", "shrinkage": 0, "prune": False, "guard": False}
    return published.items() <= parameters.items()


def migrate_parameters(old: Document) -> Document:
    """A refit of the published method must still ignore dates."""
    return old | {"time": None, "calendar": None} if is_classic(old) else old


def migrate_model(old: Section) -> Document:
    columns = old.section("columns")
    terms = [lag.fields | {"kind": "lag"} for lag in columns.sections("lags")]
    added = {"na_values_by_column": [], "unused": {}, "continuous": [], "terms": terms}
    return old.fields | {
        "columns": columns.fields | added,
        "input_choice": {"inputs": [], "error_with_none": 0.0},
        "findings": [],
        "term_memory": old.fields.get("lag_memory"),
    }
