"""A folder's files are all old or all new."""

import pytest

from covisit import CovisitError
from covisit.drafts import replacing_together

OLD = {"a.csv": "old", "b.csv": "old", "gone.csv": "old", "notes.txt": "mine"}


@pytest.fixture
def folder(tmp_path):
    for name, text in OLD.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def contents(folder):
    return {file.name: file.is_file() and file.read_text() for file in folder.iterdir()}


def test_the_new_set_replaces_the_old_and_a_killed_commands_drafts(folder):
    (folder / ".covisit-set-k1ll3d_0" / ".new").mkdir(parents=True)
    with replacing_together(folder, ["gone.csv"]) as drafts:
        for name in ("a.csv", "b.csv"):
            (drafts / name).write_text("new")
    assert contents(folder) == {"a.csv": "new", "b.csv": "new", "notes.txt": "mine"}


def test_a_full_disk_leaves_the_old_set(folder):
    with pytest.raises(OSError, match=f"No space left to write {folder}$"), replacing_together(folder, OLD) as drafts:
        (drafts / "a.csv").write_text("new")
        (drafts / "b.csv").symlink_to("/dev/full")
        (drafts / "b.csv").write_text("new")
    assert contents(folder) == OLD


def test_a_file_that_cannot_take_its_place_undoes_those_that_had(folder):
    (folder / "z.csv").mkdir()
    with pytest.raises(CovisitError, match="Cannot write"), replacing_together(folder, ["gone.csv"]) as drafts:
        for name in ("a.csv", "z.csv"):
            (drafts / name).write_text("new")
    assert contents(folder) == OLD | {"z.csv": False}
