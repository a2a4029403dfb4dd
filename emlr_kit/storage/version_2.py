"""The migration from format version 2 to version 3."""

import numpy as np

from emlr_kit.storage.document import Document, Section
from emlr_kit.storage.version_2_model import migrate_model


def migrate(old: Section) -> Document:
    document = old.fields | {"model": migrate_model(old.section("model"))}
    if "stream" in old:
        stream = old.section("stream")
        document["stream"] = stream.fields | {"batch": migrate_model(stream.section("batch"))}
        document["stream"]["ledger"] = _split_answers(stream)
    return document


def _split_answers(stream: Section) -> Document:
    """A forecast's staleness was the last of its answer, and now leads its record."""
    ledger = stream.section("ledger")
    if "answers" not in ledger:
        return ledger.fields
    waiting = ledger.length("answers", 2**14)
    answers = ledger.array("answers", (waiting, 4))
    adaptive = stream.section("learner").get("name", str) == "adaptive"
    inputs = stream.section("learner").length("blend_weights", 2**20) + 6 if adaptive else 0
    records = np.hstack([1 - answers[:, 3:], ledger.array("records", (waiting, inputs))])
    return ledger.fields | {"answers": answers[:, :3], "records": records}
