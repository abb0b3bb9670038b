"""Jars, programs and Python environments that the slow tests need. Each is fetched once, into the user's cache."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "covisit-tests"
CHECKOUT = Path(__file__).parents[2]


def _once(name, recipe, make):
    """The folder that `make` fills. It is made again if the recipe changes, or if the last try was cut short."""
    folder = CACHE / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:10]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / "fetched").exists():
            shutil.rmtree(folder, ignore_errors=True)
            make(folder)
            (folder / "fetched").touch()
    return folder


def _run(tool, *arguments):
    if not shutil.which(tool):
        raise RuntimeError(f"This test fetches its servers with {tool}, which is not installed.")
    done = subprocess.run([tool, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{tool} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")


def jars(name, *artifacts, without=()):
    """A folder of `GROUP:ARTIFACT:VERSION[:CLASSIFIER]` and what they need. `without` has `GROUP:ARTIFACT`, or `*`s."""

    def tags(coordinates):
        names = ("groupId", "artifactId", "version", "classifier")
        return "".join(f"<{tag}>{value}</{tag}>" for tag, value in zip(names, coordinates.split(":"), strict=False))

    def make(folder):
        exclusions = "".join(f"<exclusion>{tags(each)}</exclusion>" for each in without)
        needs = "".join(
            f"<dependency>{tags(one)}<exclusions>{exclusions}</exclusions></dependency>" for one in artifacts
        )
        folder.mkdir()
        (folder / "pom.xml").write_text(
            f"<project><modelVersion>4.0.0</modelVersion>{tags(f'covisit:{name}:0')}"
            f"<dependencies>{needs}</dependencies></project>"
        )
        copy = ("dependency:copy-dependencies", "-DincludeScope=runtime", f"-DoutputDirectory={folder}")
        _run("mvn", "--batch-mode", "--quiet", "--file", folder / "pom.xml", *copy)

    return _once(name, (artifacts, without), make)


def programs(name, *packages):
    """The prefix of conda-forge's packages, such as `openjdk=8`."""
    create = ("create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix")
    return _once(name, packages, lambda folder: _run("micromamba", *create, folder, *packages))


def python(name, *requirements, constraints=(), base=sys.executable):
    """The Python of an environment that has this checkout and these requirements, which may hold versions down."""

    def make(folder):
        uv = str(Path(sys.executable).with_name("uv"))
        _run(uv, "venv", "--python", base, folder)
        (folder / "constraints.txt").write_text("\n".join(constraints))
        wanted = ("--constraint", folder / "constraints.txt", "--editable", CHECKOUT, *requirements)
        _run(uv, "pip", "install", "--python", folder / "bin" / "python", *wanted)

    recipe = (requirements, constraints, CHECKOUT, (CHECKOUT / "pyproject.toml").read_text())
    return _once(name, recipe, make) / "bin" / "python"


def packages(name, *requirements):
    """A folder of Python packages, to put on another Python's path."""
    install = (str(Path(sys.executable).with_name("uv")), "pip", "install", "--python", sys.executable, "--target")
    return _once(name, (requirements, sys.version), lambda folder: _run(*install, folder, *requirements))
