"""Shuffle files hold ids, so they must lie where an erasure looks for them."""

import pytest

from covisit.embedded import warehouse
from covisit.steps.erasure import traces
from deployment.mirror import Session


@pytest.mark.slow
def test_they_go_from_a_home_with_a_comma(tmp_path, monkeypatch):
    monkeypatch.setenv("COVISIT_HOME", str(tmp_path / "shop,test"))
    server = warehouse.start(tethered=True, light=True)
    try:
        warehouse.wait(server)
        Session.at(server.ports["hive"]).execute("SELECT id FROM range(0, 9, 1, 2) DISTRIBUTE BY id")
        assert list(tmp_path.rglob("shuffle_*"))
        traces.erase(["someone"], [])
        assert list(tmp_path.rglob("shuffle_*")) == []
        assert [path.name for path in tmp_path.iterdir()] == ["shop,test"]
    finally:
        server.stop(grace=0)
