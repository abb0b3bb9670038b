"""Other users of the machine cannot look into the home, whoever made it."""

import stat

import pytest

from covisit.settings.home import folder
from support.harness import covisit


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("before", [0o755, 0o750, 0o777])
def test_a_home_that_exists_is_closed_and_the_user_is_told_once(tmp_path, before):
    tmp_path.chmod(before)
    assert f"Closed {tmp_path} to other users" in covisit("status", home=tmp_path).stderr
    assert mode(tmp_path) == 0o700
    assert covisit("status", home=tmp_path).stderr == ""


def test_in_a_folder_that_is_meant_for_everyone_only_what_covisit_keeps_is_closed(tmp_path, monkeypatch):
    tmp_path.chmod(0o1777)
    (tmp_path / "warehouse").mkdir(mode=0o755)
    monkeypatch.setenv("COVISIT_HOME", str(tmp_path))
    folder("warehouse/classes")
    folder("logs")
    assert [mode(tmp_path / name) for name in (".", "warehouse", "logs")] == [0o1777, 0o700, 0o700]
