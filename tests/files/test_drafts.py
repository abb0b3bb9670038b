"""A draft may hold users' ids, so none outlives the next write."""

import subprocess
import sys
from contextlib import contextmanager

from covisit.drafts import replacing

WRITER = """
import sys
from pathlib import Path
from covisit.drafts import replacing
with replacing(Path(sys.argv[1])) as draft:
    draft.write_text("a user's id")
    print(flush=True)
    input()
"""


@contextmanager
def writing(file):
    with subprocess.Popen(
        [sys.executable, "-c", WRITER, file], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as writer:
        writer.stdout.readline()
        yield writer


def write(file):
    with replacing(file) as draft:
        draft.write_text("whole")


def test_the_next_write_clears_the_drafts_of_killed_writers(tmp_path):
    for _ in range(3):
        with writing(tmp_path / "shop.covisit") as writer:
            writer.kill()
        assert len(list(tmp_path.glob(".covisit-*/draft"))) == 1
    write(tmp_path / "shop.covisit")
    assert [file.name for file in tmp_path.iterdir()] == ["shop.covisit"]


def test_it_leaves_a_live_writers_draft_and_a_folder_that_only_has_such_a_name(tmp_path):
    (mine := tmp_path / ".covisit-my_notes").mkdir()
    (mine / "note").touch()
    with writing(tmp_path / "slow") as writer:
        write(tmp_path / "quick")
        writer.communicate(b"\n")
    assert (tmp_path / "slow").read_text() == "a user's id"
    assert (mine / "note").exists()


def test_a_file_keeps_its_mode(tmp_path):
    (file := tmp_path / "shop.covisit").touch(0o600)
    write(file)
    assert file.stat().st_mode & 0o777 == 0o600
