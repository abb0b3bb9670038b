"""Building a range of days, and writing a day to a disk that fills. The small disk takes root to mount."""

import json
import subprocess

import pandas as pd
import pytest

from support.harness import covisit
from support.synthetic import day, visits

pytestmark = pytest.mark.slow


def configured(folder, database):
    """Four days of events at 02:00 in Shanghai, which in UTC is the day before."""
    rows = [(*pair, f"{day(number)}T02:00:00+08:00") for number in range(1, 5) for pair in visits(number)]
    pd.DataFrame(rows, columns=["user", "item", "time"]).to_csv(folder / "log.csv", index=False)
    values = {"database": database, "sources": [{"path": "log.csv"}], "timezone": "Asia/Shanghai", "window_days": 1}
    (folder / "covisit.yaml").write_text(json.dumps(values | {"check": {"enforce": False}}))
    return folder / "covisit.yaml"


def test_a_backfill_builds_exactly_its_days_with_its_settings(warehouse, tmp_path):
    file = configured(tmp_path, "backfilled")
    covisit("backfill", "--config", file, "--from", day(2), "--to", day(3), "--set", "top_n=2")
    assert warehouse.rows("SELECT ds, MAX(rank) FROM backfilled.similar_items_history GROUP BY ds ORDER BY ds") == [
        (str(day(2)), 2),
        (str(day(3)), 2),
    ]
    assert set(warehouse.rows("SELECT user_id, item_id FROM backfilled.basic")) == set(visits(3))


def test_a_disk_that_fills_keeps_the_earlier_files(warehouse, tmp_path):
    (out := tmp_path / "out").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24k", "tmpfs", out]).returncode:
        pytest.skip("Mounting a small disk takes root.")
    try:
        earlier = {"similar_items.csv": "old", "user_recommendations.csv": "old"}
        for name, text in earlier.items():
            (out / name).write_text(text)
        file = configured(tmp_path, "disk_full")
        done = covisit("run", "--config", file, "--set", "top_n=2", "--out", out, check=False)
        assert done.returncode == 1 and f"No space left to write {out}\n{out} is as it was" in done.stderr
        assert {file.name: file.read_text() for file in out.iterdir()} == earlier
    finally:
        subprocess.run(["umount", out])
