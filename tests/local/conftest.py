import pytest


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A home of the test's own, for this process and for the commands that it runs."""
    monkeypatch.setenv("COVISIT_HOME", str(tmp_path / "home"))
    return tmp_path / "home"
