"""Reading settings."""

import re
from pathlib import Path

import pytest

from covisit import CovisitError, config

ROOT = Path(__file__).parents[2]


def test_ids_in_a_config_stay_text(tmp_path):
    (tmp_path / "c.yaml").write_text("block: [007, 1e3, no, 12:30]\ntop_n: 5\nsvd: {normalise: false}\n")
    settings = config.load(tmp_path / "c.yaml")
    assert (settings.block, settings.top_n, settings.svd.normalise) == (("007", "1e3", "no", "12:30"), 5, False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_as_editors_save_it(tmp_path, encoding):
    (tmp_path / "c.yaml").write_text("# 配置\r\nblock: [花园]\r\n", encoding)
    assert config.load(tmp_path / "c.yaml").block == ("花园",)


def test_overrides_reach_sections_lists_and_conf(tmp_path):
    (tmp_path / "c.yaml").write_text("sources: [{path: logs}]\ncatalogue: {sql: items.sql}\n")
    overrides = ["svd.rank=3", "sources.0.weight=2", "spark.conf.spark.executor.memory=4g", "max_user_items=null"]
    settings = config.load(tmp_path / "c.yaml", overrides)
    assert (settings.svd.rank, settings.sources[0].weight, settings.max_user_items) == (3, 2, None)
    assert settings.spark.conf == {"spark.executor.memory": "4g"}
    assert (settings.sources[0].path, settings.catalogue.sql) == (str(tmp_path / "logs"), str(tmp_path / "items.sql"))
    config.save(settings, tmp_path / "saved.yaml")
    assert config.load(tmp_path / "saved.yaml") == settings


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["topn=3"], "topn: no such setting; did you mean top_n?"),
        (["top_n=0"], "top_n: should be greater than or equal to 1"),
        (["top_n"], "write it as KEY=VALUE"),
        (["shrink=nan"], "shrink: should be a finite number"),
        (["same=city"], "give a list, such as [city]"),
        (["neighbours=0"], "1 or more"),
        (["database=a; DROP"], "database: String should match"),
        (["measure=probabilistic", "steps.sim=false"], "needs the sim step"),
        (["svd.mode=merge"], "needs neighbours: all"),
        (["timezone=Mars"], "'Mars' is unknown"),
        (["schedule=daily at two"], "is not a cron expression"),
        (["sources=[{table: t}]"], "give user and item"),
        (["sources=[{path: p, partition: {format: yyyyMM}}]"], "needs a year, month and day"),
        (["catalogue={table: t, path: p}"], "exactly one of"),
        (["block=[a"], "not valid YAML"),
    ],
)
def test_a_bad_setting_names_its_cause(overrides, message):
    with pytest.raises(CovisitError, match=re.escape(message)):
        config.load(None, overrides)


def test_the_manual_lists_every_setting():
    manual = (ROOT / "docs" / "settings.md").read_text()
    assert [key for key in config.schemas() if f"`{key}`" not in manual] == []
