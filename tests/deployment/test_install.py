"""The wheel holds everything, and covisit works from it, or from a git URL, away from the checkout."""

import csv
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from support.harness import EXAMPLE, command_environment, write_pairs

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")
PACKAGE_DIRS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=1200, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy, so that the build neither leaves files in the checkout nor finds an earlier build's."""
    copy = tmp_path_factory.mktemp("source")
    for folder in ("dags", "include", "plugins"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / file, copy)
    return copy


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(UV, "build", "--python", sys.executable, "--out-dir", folder, source)  # by way of the sdist
    (built,) = folder.glob("*.whl")
    return built


def test_the_wheel_holds_every_sql_file_script_and_template(source, wheel):
    expected = {
        f"{package.replace('.', '/')}/{file.relative_to(source / folder).as_posix()}"
        for package, folder in PACKAGE_DIRS.items()
        for file in (source / folder).rglob("*")
        if file.is_file()
    }
    assert {"covisit/sql/views/sim.sql", "covisit/dags/item_similarity.py", "covisit_spark/steps/svd.py"} <= expected
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == expected


@pytest.fixture
def git_url(source):
    git = ("git", "-C", source, "-c", "user.name=Test", "-c", "user.email=test@example.com")
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--no-verify", "-m", "The checkout"]):
        run(*git, *arguments)
    return f"git+{source.as_uri()}"


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git_url"])
def test_a_new_environment_does_the_main_job(origin, request, tmp_path):
    scripts = tmp_path / "venv" / "bin"
    run(UV, "venv", "--python", sys.executable, scripts.parent)
    install = (UV, "pip", "install", "--compile-bytecode", "--python", scripts / "python")
    run(*install, request.getfixturevalue(origin), cwd=tmp_path)

    env = command_environment(tmp_path / "home", COVISIT_JAVA_OPTIONS="-XX:TieredStopAtLevel=1")
    user = {"cwd": tmp_path, "env": {name: value for name, value in env.items() if name != "PYTHONPATH"}}
    assert run(scripts / "python", "-c", "import covisit; print(covisit.__file__)", **user).startswith(str(tmp_path))
    run(scripts / "covisit", "run", write_pairs(tmp_path / "log.tsv", EXAMPLE), "--out", "out", **user)
    with (tmp_path / "out" / "similar_items.csv").open(encoding="utf-8-sig") as file:
        best = {row["item_id"]: row["similar_id"] for row in csv.DictReader(file) if row["rank"] == "1"}
    assert best == {"a": "b", "b": "a", "c": "d", "d": "c"}
    run(scripts / "covisit", "init", "dags", **user)
