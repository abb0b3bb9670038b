"""The private parts of numba that core/numba_internals.py relies on. If a new numba fails here, adapt that file."""

import numba
import numpy as np
import pytest

from covisit_spark.kernels.core.jit import helper
from covisit_spark.kernels.core.numba_internals import cache_by_content, source_hash


def add_one(number):
    return number + 1


def cached_add_one():
    dispatcher = numba.njit(add_one)
    cache_by_content(dispatcher)
    return dispatcher


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    return tmp_path / "covisit" / source_hash()


def test_compiled_code_is_saved_under_the_hash_of_the_kernels_and_loaded_again(cache_folder):
    first = cached_add_one()
    assert first(1) == 2
    assert not first.stats.cache_hits
    assert list(cache_folder.glob("*add_one*"))

    second = cached_add_one()
    assert second(1) == 2
    assert second.stats.cache_hits


def test_a_kernel_runs_when_its_code_cannot_be_saved(cache_folder):
    dispatcher = cached_add_one()
    cache_folder.rmdir()
    cache_folder.symlink_to(cache_folder.parent / "missing")
    assert dispatcher(1) == 2


def test_a_helper_is_compiled_once_for_all_kinds_of_integer():
    compiled = helper(add_one)

    @numba.njit
    def kernel():
        return compiled(np.int8(1)) + compiled(np.uint32(1)) + compiled(1)

    assert kernel() == 6
    assert compiled.signatures == [(numba.int64,)]


def test_a_helper_has_no_reference_counting_and_so_cannot_allocate():
    @helper
    def zeros(size):
        return np.zeros(size)

    with pytest.raises(numba.NumbaError, match="NRT"):
        numba.njit(lambda: zeros(1).sum())()
