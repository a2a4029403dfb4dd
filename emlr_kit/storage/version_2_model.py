"""A version 2 model, as version 3 has it."""

from emlr_kit.storage.document import Document, Section


def migrate_model(old: Section) -> Document:
    columns = old.section("columns").fields | {"na_values_by_column": []}
    return old.fields | {"columns": columns, "findings": []}
