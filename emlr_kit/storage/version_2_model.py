"""A version 2 model, as version 3 has it."""

from emlr_kit.storage.document import Document, Section


def migrate_model(old: Section) -> Document:
    columns = old.section("columns")
    terms = [lag.fields | {"kind": "lag"} for lag in columns.sections("lags")]
    return old.fields | {
        "columns": columns.fields | {"na_values_by_column": [], "terms": terms},
        "findings": [],
        "term_memory": old.fields.get("lag_memory"),
    }
