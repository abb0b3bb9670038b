"""With its tables on S3, under an S3A committer, the DAG gives the embedded run's lists, and users can be erased."""

from types import SimpleNamespace

import pytest

from deployment.erased import assert_forgets
from deployment.same_lists import assert_same_as_embedded, build, started
from deployment.servers import s3
from deployment.spark_server import session

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with started(s3, folder := tmp_path_factory.mktemp("s3")) as servers:
        yield SimpleNamespace(servers=servers, folder=folder, lists=build(servers, folder))


def test_the_lists_are_the_embedded_runs(shop):
    assert_same_as_embedded(shop.lists)


def test_other_sessions_keep_the_committer_that_would_refuse_these_tables(shop):
    with session(shop.servers) as spark, pytest.raises(Exception, match="not support dynamicPartitionOverwrite"):
        spark.sql("INSERT OVERWRITE TABLE shop.fi_by_build PARTITION (build_id = 'b', ds) SELECT 1, 'i', 1D, 'day'")


def test_forget(shop):
    assert_forgets(shop.servers, shop.folder)
