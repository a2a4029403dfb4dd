"""The model file: its archive, its schema, and a migration from each released version."""

from emlr_kit.storage.archive import FORMAT_VERSION, ModelFileError, read_archive, write_archive
from emlr_kit.storage.document import Document, Section, as_json
from emlr_kit.storage.model import model_document, read_model

__all__ = [
    "FORMAT_VERSION",
    "Document",
    "ModelFileError",
    "Section",
    "as_json",
    "model_document",
    "read_archive",
    "read_model",
    "write_archive",
]
