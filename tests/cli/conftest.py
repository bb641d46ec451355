import pytest
from making import untrained


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    untrained().save(tmp_path / "novice")
