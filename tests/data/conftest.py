import pytest
from housemates.data.options import ReadOptions
from housemates.data.reading import read_events


@pytest.fixture
def save(tmp_path):
    """Write text or bytes to a file, and return its path."""

    def save(content, name="events.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return save


@pytest.fixture
def read(save):
    """Read a file's text, or any other source, with options as keywords."""

    def read(source, like=None, **options):
        return read_events(save(source) if isinstance(source, str) else source, ReadOptions(**options), like)

    return read
