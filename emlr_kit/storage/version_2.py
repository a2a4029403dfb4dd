"""The migration from format version 2 to version 3."""

import numpy as np

from emlr_kit.storage.document import Document, Section
from emlr_kit.storage.model import read_model
from emlr_kit.storage.version_2_learner import migrate_learner
from emlr_kit.storage.version_2_ledger import migrate_ledger
from emlr_kit.storage.version_2_model import migrate_model, migrate_parameters

_MOST_WAITING = 2**14


def migrate(old: Section) -> Document:
    document = old.fields | {"model": migrate_model(old.section("model"))}
    document["parameters"] = migrate_parameters(old.get("parameters", dict))
    if "stream" in old:
        document["stream"] = _stream(old.section("stream"), document["model"])
    return document


def _stream(old: Section, lasting: Document) -> Document:
    batch = migrate_model(old.section("batch"))
    ledger = Section(_answers(old.section("ledger")), "stream/ledger/")
    stream = old.fields | {"batch": batch} | migrate_ledger(ledger, old.section("backlog"))
    if "equations" not in old:  # a stream from version 1 may have them already
        models = read_model(Section(batch, "stream/batch/")), read_model(Section(lasting, "model/"))
        stream |= migrate_learner(old, *models)
    return stream


def _answers(ledger: Section) -> Document:
    """An answer ended with its staleness. The fixed learner's record keeps only that."""
    if "answers" not in ledger:
        return ledger.fields
    answers = ledger.array("answers", (ledger.length("answers", _MOST_WAITING), 4))
    records = np.pad(1 - answers[:, 3:], [(0, 0), (2, 0)])
    return ledger.fields | {"answers": answers[:, :3], "records": records}
