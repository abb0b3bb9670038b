"""Whether the installed Airflow and Spark can work. It imports neither, since with the wrong ones that may fail."""

from contextlib import suppress
from importlib import metadata

from packaging.requirements import Requirement
from packaging.version import Version

from covisit_spark.errors import CovisitError

_FIX = "See Versions in docs/deployment.md."


def installed() -> str:
    """Return the installed versions of Airflow and pyspark, or raise if covisit does not support them.

    pip was given the same ranges, but `--no-deps` or a later install can get round them.
    """
    faults = []
    for needed in map(Requirement, metadata.requires("covisit") or ()):
        if not needed.marker and needed.name.startswith(("apache-airflow", "pyspark")):
            found = _version(needed.name)
            if not found or not needed.specifier.contains(found, prereleases=True):
                faults.append(f"covisit needs {needed.name}{needed.specifier}, and has {found or 'none'}.")
    spark = _version("pyspark")
    client = _version("pyspark-client")
    if spark and client and spark.release[:2] != client.release[:2]:
        faults.append(f"pyspark {spark} and pyspark-client {client} own the same files, so they must be one version.")
    if faults:
        raise CovisitError(" ".join([*faults, _FIX]))
    return f"Airflow {_version('apache-airflow')}, pyspark {spark}"


def require_match(server: str, client: str, is_connect: bool) -> None:
    """Raise unless this version of pyspark (`client`) can run the steps on this version of Spark (`server`).

    The steps choose their calls by the client's version. From 4.1 on, those calls are all the same.
    """
    theirs = _major_minor(server)
    ours = _major_minor(client)
    if theirs < (3, 5):
        raise CovisitError(f"This is Spark {server}, and the steps need 3.5 or later.")
    if theirs != ours and not (is_connect and min(theirs, ours) >= (4, 1)):
        raise CovisitError(f"This is Spark {server}, and pyspark here is {client}. Install the cluster's. {_FIX}")


def _major_minor(version: str) -> tuple[int, ...]:
    """`Version` would refuse some, such as EMR's 3.5.5-amzn-0."""
    return tuple(int(part) for part in version.split(".")[:2])


def _version(name: str) -> Version | None:
    with suppress(metadata.PackageNotFoundError):
        return Version(metadata.version(name))
    return None
