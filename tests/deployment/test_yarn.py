"""On YARN, with its tables on HDFS, the DAG gives the embedded run's lists, and users can be erased."""

from types import SimpleNamespace

import pytest

from deployment.erased import assert_forgets
from deployment.same_lists import Servers, assert_same_as_embedded, build, command, started
from deployment.servers import yarn

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with started(yarn, folder := tmp_path_factory.mktemp("yarn")) as servers:
        yield SimpleNamespace(servers=servers, folder=folder, lists=build(servers, folder))


def test_the_lists_are_the_embedded_runs(shop):
    assert_same_as_embedded(shop.lists)


def test_forget(shop):
    assert_forgets(shop.servers, shop.folder)


def test_check_through_a_master_url(shop):
    done = command(Servers(shop.servers.by_master), shop.folder, "check", "--config", shop.folder / "shop.yaml")
    assert "answers at yarn" in done.stdout and "read each other's rows" in done.stdout
    assert f"pyarrow load in {shop.folder / 'python'}" in done.stdout
