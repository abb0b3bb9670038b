"""Under `ulimit`, a command either works or says in one line that memory is short."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from support.harness import EXAMPLE, command_environment, write_pairs


def limited(limit, log, home):
    command = ["prlimit", limit, sys.executable, "-m", "covisit", "run", log, "--local"]
    return subprocess.run(command, env=command_environment(home), capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize("limit", ["--data=300000000", "--as=1000000000"])
def test_too_little_to_start_is_named_at_once(tmp_path, limit):
    done = limited(limit, write_pairs(tmp_path / "log.tsv", EXAMPLE), tmp_path / "home")
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert "Not enough memory" in line and "ulimit" in line


@pytest.mark.parametrize("limit", ["--data=1000000000", "--as=2000000000"])
def test_a_small_log_fits_a_modest_limit(tmp_path, limit):
    done = limited(limit, write_pairs(tmp_path / "log.tsv", EXAMPLE), tmp_path / "home")
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("limit", ["--data=610000000", "--data=650000000", "--as=1600000000"])
def test_running_out_on_the_way_is_named(tmp_path, limit):
    pairs = np.random.default_rng(0).integers(1_000_000, size=(6_000_000, 2))
    pd.DataFrame(pairs, columns=["user", "item"]).to_parquet(tmp_path / "log.parquet")
    done = limited(limit, tmp_path / "log.parquet", tmp_path / "home")
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "Out of memory" in done.stderr.splitlines()[-1]
