import multiprocessing
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers.model_state import assert_same_state, get_state
from helpers.synthetic_clips import compute_masks, generate_box_clip

import figureground as fg
from figureground._jit import thread_pool
from figureground._methods import METHODS

CLIP = list(generate_box_clip(20, 301, 450))


def compute_masks_with_threads(threads):
    return compute_masks(fg.Subtractor("harville-fast", threads=threads, gate=0.2), CLIP)


@pytest.mark.parametrize("method", METHODS)
def test_result_is_independent_of_thread_count(method):
    clip = CLIP if METHODS[method].uses_depth else [(color, None) for color, *_ in CLIP]
    serial, parallel = (fg.Subtractor(method, threads=threads, cleanup=False) for threads in (1, 4))
    np.testing.assert_array_equal(compute_masks(serial, clip), compute_masks(parallel, clip))
    parallel.configure(threads=1)
    assert_same_state(get_state(serial), get_state(parallel))


def test_separate_subtractors_run_concurrently():
    with ThreadPoolExecutor(4) as pool:
        for masks in pool.map(compute_masks_with_threads, [1, 2, 3, 2]):
            np.testing.assert_array_equal(masks, compute_masks_with_threads(1))


def test_one_subtractor_is_thread_safe():
    shared, serial = fg.Subtractor("harville"), fg.Subtractor("harville")
    shared.apply(*CLIP[0][:2])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: shared.apply(*CLIP[9][:2]), range(20)))
    compute_masks(serial, [CLIP[0]] + [CLIP[9]] * 20)
    assert_same_state(get_state(shared), get_state(serial))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    "start_method", sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()})
)
def test_child_process_continues_from_parent_model(start_method):
    subtractor = fg.Subtractor("harville-fast", threads=2)
    compute_masks(subtractor, CLIP[:10])
    with multiprocessing.get_context(start_method).Pool(1) as pool:
        masks = pool.apply_async(compute_masks, (subtractor, CLIP[10:])).get(timeout=120)
    np.testing.assert_array_equal(masks, compute_masks(subtractor, CLIP[10:]))


@pytest.mark.skipif(sys.platform != "linux", reason="requires cgroups")
@pytest.mark.parametrize(
    ("cpu_max", "expected"), [(None, 64), ("max 100000\n", 64), ("250000 100000\n", 3)]
)
def test_cgroup_quota_limits_cpu_count(cpu_max, expected, monkeypatch, tmp_path):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
    path = tmp_path / "cpu.max"
    if cpu_max is not None:
        path.write_text(cpu_max)
    monkeypatch.setattr(thread_pool, "_CGROUP_CPU_MAX_PATH", path)
    assert thread_pool.get_cpu_count() == expected


def test_concurrent_submissions_start_no_extra_threads():
    class SlowInt(int):
        """Forces a thread switch between the pool's size check and its increment."""

        def __gt__(self, other):
            result = int(self) > other
            time.sleep(0.02)
            return result

    pool, barrier = thread_pool._ThreadPool(), threading.Barrier(4)

    def submit_task(_):
        barrier.wait()
        pool.submit_task(lambda: None, SlowInt(2))

    with ThreadPoolExecutor(4) as executor:
        list(executor.map(submit_task, range(4)))
    assert pool._thread_count == 2
