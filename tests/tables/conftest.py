import pytest

from emlr_kit import read_table


@pytest.fixture
def read(tmp_path):
    """Read text or bytes as a file."""

    def read(content, **options):
        path = tmp_path / "data"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return read
