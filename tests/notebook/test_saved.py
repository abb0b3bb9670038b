"""`model.save` and `covisit.load`."""

import gzip
import json
import pickle
import random
import weakref
import zipfile
from io import BytesIO, StringIO

import numpy as np
import pandas as pd
import pytest

import covisit
from covisit import CovisitError
from covisit.memory import archive
from covisit.settings.formats import Format
from support.served import MERCHANDISED, ODD_ID, fitted


def rewritten(path, name, change):
    with zipfile.ZipFile(path) as old:
        members = {member: old.read(member) for member in old.namelist()}
    with zipfile.ZipFile(path, "w") as new:
        for member, content in members.items():
            new.writestr(member, change(content) if member == name else content)


@pytest.fixture
def path(tmp_path):
    covisit.fit(pd.DataFrame({"user": [*"uuvvw"], "item": [*"abbca"]})).save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize(
    "settings",
    [
        {"event_weights": {"buy": 3}, "window_days": 40, "half_life_days": 9, "trend": {"power": 1}, "fill": []},
        {"blend": {"weight": 1}, "same": ["aisle"], "predict": "next_basket", "ranker": {"enabled": False}},
        MERCHANDISED,
    ],
)
def test_a_loaded_model_does_all_that_the_saved_one_did(tmp_path, settings):
    model, cart = fitted(**settings), [ODD_ID, {"item_id": "i4", "event": "buy"}]
    model.save(tmp_path / "first")
    loaded = covisit.load(str(tmp_path / "first"))
    assert (repr(loaded), loaded.dropped) == (repr(model), model.dropped)
    pd.testing.assert_frame_equal(loaded.recommend(cart), model.recommend(cart))
    assert not loaded._cache.keys() & {"counts", "sequences"}  # nothing was counted again
    for definition in model.log.settings.definitions:
        pd.testing.assert_frame_equal(loaded.list(definition.name), model.list(definition.name))
    assert str(loaded.explain("i1", "i2")) == str(model.explain("i1", "i2"))
    loaded.save(tmp_path / "second")
    pd.testing.assert_frame_equal(covisit.load(tmp_path / "second").recommend(cart), model.recommend(cart))


def test_the_vectors_are_let_go_before_the_neighbours_are_written(path, monkeypatch):
    parts, held, save = covisit.load(path).recommender.parts(), {}, np.save
    parts["vectors"] = parts["vectors"].copy()
    vectors, neighbours = weakref.ref(parts["vectors"]), parts["neighbours"].items

    def noting(stream, array, **options):
        held[array is neighbours] = vectors() is not None
        save(stream, array, **options)

    monkeypatch.setattr(np, "save", noting)
    archive.write(parts, BytesIO())
    assert held[True] is False


def test_any_damage_is_refused_or_harmless(path):
    whole, rng, expected, refused = path.read_bytes(), random.Random(0), covisit.load(path).recommend(["a"]), 0
    flipped = (whole[:n] + bytes([whole[n] ^ 0x10]) + whole[n + 1 :] for n in rng.sample(range(len(whole)), 200))
    for content in (*flipped, *(whole[:n] for n in range(0, len(whole), 500))):
        path.write_bytes(content)
        try:
            assert covisit.load(path).recommend(["a"]).equals(expected)
        except CovisitError as error:
            assert f"{path} is damaged" in str(error)
            refused += 1
    assert refused > 150


def test_a_model_can_be_pickled_and_kept_in_a_file_object(tmp_path):
    model, file = fitted(), BytesIO()
    model.save(file)
    pickled = pickle.dumps(model)
    assert b"covisit.notebook" not in pickled, "only public names last from one release to the next"
    with gzip.open(tmp_path / "model.gz", "wb") as packed:
        model.save(packed)
    with gzip.open(tmp_path / "model.gz") as packed:
        copies = [covisit.load(packed), covisit.load(BytesIO(file.getvalue())), pickle.loads(pickled)]
    for copy in copies:
        pd.testing.assert_frame_equal(copy.similar_items(), model.similar_items())
        pd.testing.assert_frame_equal(copy.recommend(["i1"]), model.recommend(["i1"]))
    for call in (model.save, covisit.load):
        for wrong in (StringIO(), None):
            with pytest.raises(CovisitError, match="open in the mode"):
                call(wrong)


def test_a_pickle_is_never_run(path, tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    np.save(tmp_path / "objects.npy", np.array([Marker()]), allow_pickle=True)
    rewritten(path, "values.npy", lambda _: (tmp_path / "objects.npy").read_bytes())
    (tmp_path / "pickle").write_bytes(pickle.dumps(Marker()))
    for file in (path, tmp_path / "pickle"):
        with pytest.raises(CovisitError, match="not a covisit model"):
            covisit.load(file)
    assert not (tmp_path / "ran").exists()


def test_a_later_format_is_refused_and_an_earlier_one_moves_forward(path, monkeypatch):
    with monkeypatch.context() as patch:
        step = {2: lambda parts: parts | {"settings": parts["settings"] | {"top_n": 1}}}
        patch.setattr(archive, "FORMAT", Format(step))
        assert len(covisit.load(path).recommend(["a"])) == 1
    rewritten(path, "covisit.json", lambda head: json.dumps(json.loads(head) | {"format": 99}))
    with pytest.raises(CovisitError, match=r"format 99.*Upgrade"):
        covisit.load(path)


def test_a_failed_save_keeps_the_last_file_and_bad_paths_are_named(path, monkeypatch):
    model, before = covisit.load(path), path.read_bytes()
    monkeypatch.setattr(np, "save", lambda *arguments, **options: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        model.save(path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])
    for wrong in (path.parent, path.parent / "absent" / "model"):
        with pytest.raises(CovisitError, match="Cannot save"):
            model.save(wrong)
        with pytest.raises(CovisitError, match="Cannot read the model"):
            covisit.load(wrong)
