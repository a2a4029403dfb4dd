"""A saved model keeps the fingerprint that its release gave it, since exports carry it."""

from pathlib import Path

import pytest

from emlr_kit import storage

TESTS = Path(__file__).parents[1]

# As emlr_kit 0.2.0 computed them.
FINGERPRINTS = {
    "cli/samples/version_1/csv.emlr": "200af1cc0a3c",
    "cli/samples/version_1/jsonl.emlr": "200af1cc0a3c",
    "cli/samples/version_1/model.emlr": "200af1cc0a3c",
    "cli/samples/version_1/parquet.emlr": "200af1cc0a3c",
    "cli/samples/version_1/xlsx.emlr": "200af1cc0a3c",
    "core/samples/version_1/batch.emlr": "89ae611e4531",
    "core/samples/version_1/fixed.emlr": "89ae611e4531",
    "core/samples/version_1/stream.emlr": "89ae611e4531",
    "core/samples/version_1/warming.emlr": "5894975239c6",
    "core/samples/version_2/batch.emlr": "d97ef5a79ad9",
    "core/samples/version_2/fixed.emlr": "c079a3fc5fce",
    "core/samples/version_2/lagged.emlr": "a9ac03a1a97c",
    "core/samples/version_2/stream.emlr": "4000a43e4b5c",
    "core/samples/version_2/warming.emlr": "524f0387ccd0",
    "stream/samples/version_1_auto.emlr": "36a80d504a3e",
    "stream/samples/version_1_fixed.emlr": "36a80d504a3e",
    "stream/samples/version_1_service.emlr": "36a80d504a3e",
    "stream/samples/version_1_warming.emlr": "4a5ae4cb225e",
}


@pytest.mark.parametrize("sample", FINGERPRINTS)
def test_a_saved_sample_keeps_its_fingerprint(sample):
    with storage.read_archive(TESTS / sample) as saved:
        assert storage.read_model(saved.section("model")).fingerprint == FINGERPRINTS[sample]
