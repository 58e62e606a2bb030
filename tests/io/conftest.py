import pytest


@pytest.fixture
def saved(tmp_path):
    """Writes a file and gives its path."""

    def saved(content, name="file.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return saved
