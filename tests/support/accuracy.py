"""`evaluate` and `tune` in this process, and synthetic logs for them."""

import json

import numpy as np
import pandas as pd
import typer
from typer.testing import CliRunner

from covisit.cli.accuracy import evaluate, tune

app = typer.Typer()
app.command()(evaluate)
app.command()(tune)


def covisit(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, env={"COVISIT_CONFIG": None})
    assert result.exit_code == 0, result.output
    return result.stdout


def report(*arguments):
    return json.loads(covisit("evaluate", *arguments, "--json"))


def save(file, rows, columns=("user", "item")):
    rows = rows if isinstance(rows, pd.DataFrame) else list(map(tuple, rows))
    pd.DataFrame(rows, columns=list(columns)).to_csv(file, index=False)
    return file


def tastes():
    """Users of eight tastes, who mostly stay within them."""
    rng = np.random.default_rng(0)
    users = rng.integers(0, 300, 3000)
    tastes = np.where(rng.random(3000) < 0.7, users % 8, rng.integers(0, 8, 3000))
    return pd.DataFrame({"user": users, "item": tastes * 40 + (40 * rng.random(3000) ** 3).astype(int)})


def clicks():
    """Visits of six clicks, which mostly step along a ring of items. A tenth are guests'; a user has three."""
    rng, visits = np.random.default_rng(0), np.arange(510).repeat(6)
    steps = np.where(rng.random((510, 6)) < 0.6, 1, rng.integers(0, 60, (510, 6)))
    steps[:, 0] = 3 * (np.arange(510) % 170 % 20) + rng.integers(0, 6, 510)
    items = [f"i{item}" for item in (steps.cumsum(axis=1) % 60).ravel()]
    users = np.where(visits % 10 > 0, [f"u{visit % 170}" for visit in visits], None)
    kinds = rng.choice(["view", "buy"], len(visits))
    return pd.DataFrame({"user": users, "visit": visits, "step": np.arange(3060) % 6, "item": items, "kind": kinds})
