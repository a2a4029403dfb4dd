"""The migration from format version 2 to version 3."""

from emlr_kit.storage.document import Document, Section
from emlr_kit.storage.version_2_model import migrate_model


def migrate(old: Section) -> Document:
    document = old.fields | {"model": migrate_model(old.section("model"))}
    if "stream" in old:
        stream = old.section("stream")
        document["stream"] = stream.fields | {"batch": migrate_model(stream.section("batch"))}
    return document
