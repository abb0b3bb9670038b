"""The code of earlier releases, from git."""

import subprocess
import tarfile
from io import BytesIO
from pathlib import Path

ROOT = Path(__file__).parents[2]
RELEASES = ["48f7964", "ba1fadf"]
PACKAGES = {
    "plugins/covisit": "covisit",
    "dags": "covisit/dags",
    "include/sql": "covisit/sql",
    "include/spark/covisit_spark": "covisit_spark",
}


def unpack(commit, folder):
    """The release's packages, laid out as its wheel has them."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", commit, *PACKAGES], capture_output=True)
    assert archive.returncode == 0, f"This needs the commit {commit}: git fetch --unshallow"
    with tarfile.open(fileobj=BytesIO(archive.stdout)) as tar:
        tar.extractall(folder / "source", filter="data")
    for source, package in PACKAGES.items():
        (folder / "source" / source).rename(folder / package)
    return {"PYTHONPATH": str(folder)}
