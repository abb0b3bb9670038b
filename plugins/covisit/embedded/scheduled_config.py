"""Which config `covisit up` gives to Airflow, and the record of what it last gave."""

import hashlib
from pathlib import Path

from covisit import config
from covisit.embedded import login, processes, remembered
from covisit.settings.home import folder


def choose(given: Path | None, name: str | None) -> Path:
    """The config for Airflow to read: the given one, the settings of the named run, or else what it read before.

    A run's settings are copied to `snapshot_file`, so that no later run changes them.
    """
    path = given.resolve() if given else last_path()
    was_stopped = not processes.last_ports("scheduler")
    if not given and not name and path == snapshot_file() and path.exists() and was_stopped:
        name = config.load(path).database  # after `down`: the same recommender, as it was last built
    if not name and path and path != remembered.last_file() and (given or path.exists()):
        return path
    config.save(remembered.load(name), snapshot_file())
    return snapshot_file()


def record(path: Path, has_password: bool) -> None:
    """Record that Airflow is being given this config, and whether it gets the embedded warehouse's password."""
    _path_file().write_text(str(path))
    _password_digest_file().write_text(_password_digest() if has_password else "")


def last_path() -> Path | None:
    """The config that Airflow was last given, if it has ever been started."""
    file = _path_file()
    return Path(file.read_text()) if file.exists() else None


def current_path() -> Path:
    return last_path() or snapshot_file()


def airflow_has_password() -> bool:
    """Whether Airflow was given the password that the embedded warehouse has now."""
    file = _password_digest_file()
    return file.exists() and file.read_text() == _password_digest()


def snapshot_file() -> Path:
    """Holds the settings that `up` took from a run."""
    return folder("run") / "scheduled.yaml"


def _path_file() -> Path:
    return folder("run") / "served-config"


def _password_digest_file() -> Path:
    return folder("run") / "served-password"


def _password_digest() -> str:
    return hashlib.sha256(login.password().encode()).hexdigest()
