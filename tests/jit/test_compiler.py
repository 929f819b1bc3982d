import gc
import os
import subprocess
import sys
import threading
from typing import NamedTuple

import numpy as np
import pytest

from figureground._jit import compiler
from figureground._jit.compiler import kernel, parallel_kernel
from figureground._jit.thread_pool import claim_chunk, finish_chunk, spin_until_done

TIMEOUT_SECONDS = 60

CLEAN_MASK_SCRIPT = """
import numpy as np
from figureground._jit import compiler
from figureground._regions import clean_mask

mask = np.pad(np.uint8([[255]]), 4)
clean_mask(mask, 2, 2)
print(mask.max(), sum(sum(d.stats.cache_hits.values()) for d in compiler._dispatchers))
"""


class Scale(NamedTuple):
    factor: float


def get_mask_max_and_cache_hits(cache_directory):
    environment = os.environ | {
        # Without this, Numba falls back to other cache directories.
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": str(cache_directory),
    }
    command = [sys.executable, "-c", CLEAN_MASK_SCRIPT]
    return subprocess.check_output(command, env=environment).split()


def test_second_process_loads_kernels_from_disk(tmp_path):
    assert get_mask_max_and_cache_hits(tmp_path) == [b"0", b"0"]
    assert get_mask_max_and_cache_hits(tmp_path) == [b"0", b"3"]


def test_kernels_compile_without_writable_cache_directory(tmp_path):
    (tmp_path / "file").touch()
    assert get_mask_max_and_cache_hits(tmp_path / "file" / "cache") == [b"0", b"0"]


def test_later_call_with_other_types_gets_its_own_specialization():
    @kernel
    def scale_last_item(array, scale):
        return array[len(array) - 1] * scale.factor

    assert scale_last_item(np.uint8([1, 2]), Scale(3)) == 6
    assert scale_last_item(np.int8([1, -2]), Scale(3)) == -6
    assert scale_last_item(np.float32([1, 2.5]), Scale(3)) == 7.5
    assert scale_last_item(np.uint8([1, 2]), Scale(0.25)) == 0.5


def test_later_call_with_other_ndim_or_record_dtype_is_not_misread():
    @kernel
    def get_ndim(array):
        return array.ndim

    @kernel
    def get_field(records):
        return records[0]["a"]

    assert [get_ndim(np.zeros(shape)) for shape in ((1,), (1, 1))] == [1, 2]
    assert get_field(np.array([(1, 2)], [("a", "i4"), ("b", "i4")])) == 1
    assert get_field(np.array([(1, 2)], [("b", "i4"), ("a", "i4")])) == 2


def test_array_layout_and_writability_cause_no_recompilation():
    @kernel
    def get_corner(array):
        return array[1, 1]

    array = np.arange(16).reshape(4, 4)
    assert get_corner(array) == 5
    kernel_count = len(compiler._dispatchers)
    views = array.T, array[::2, ::2], np.broadcast_to(array[0], (2, 4))
    assert [get_corner(view) for view in views] == [5, 10, 1]
    assert len(compiler._dispatchers) == kernel_count


def test_kernel_binds_keyword_and_default_arguments():
    @kernel
    def subtract(a, b=1):
        return a - b

    assert [subtract(5), subtract(5, 2), subtract(5, b=3), subtract(b=4, a=5)] == [4, 3, 2, 1]
    with pytest.raises(TypeError, match="'c'"):
        subtract(5, 2, c=3)
    with pytest.raises(TypeError, match="'a'"):
        subtract()


def test_parallel_kernel_checks_types_and_binds_keyword_arguments():
    @parallel_kernel
    def fill_array(counters, is_worker, array, value):
        index = claim_chunk(counters)
        while index < len(array):
            array[index] = value
            finish_chunk(counters)
            index = claim_chunk(counters)
        return spin_until_done(counters, len(array), is_worker)

    for dtype in np.int32, np.float32:
        array = np.zeros(100, dtype)
        fill_array(2, array, value=7)
        assert (array == 7).all()


def test_overlapping_compilations_leave_gc_enabled(monkeypatch):
    """The second thread reads the collector's state, then waits until the first has restored it."""
    state_read, first_finished = threading.Event(), threading.Event()
    is_enabled = gc.isenabled

    def read_state_and_wait():
        state = is_enabled()
        state_read.set()
        first_finished.wait(TIMEOUT_SECONDS)
        return state

    def pause_and_resume():
        with compiler._pause_gc():
            pass

    second_thread = threading.Thread(target=pause_and_resume)
    try:
        with compiler._pause_gc():
            assert not is_enabled()
            monkeypatch.setattr(gc, "isenabled", read_state_and_wait)
            second_thread.start()
            # This times out if the lock keeps the second thread waiting.
            state_read.wait(0.2)
        first_finished.set()
        second_thread.join()
        assert is_enabled()
    finally:
        gc.enable()


def test_gc_stays_disabled_if_the_application_disabled_it():
    gc.disable()
    try:
        with compiler._pause_gc():
            pass
        assert not gc.isenabled()
    finally:
        gc.enable()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="requires fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_gc_is_enabled_in_child_forked_during_compilation():
    with compiler._pause_gc():
        if (process_id := os.fork()) == 0:
            os._exit(0 if gc.isenabled() else 1)
    assert os.waitpid(process_id, 0)[1] == 0
