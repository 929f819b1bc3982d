"""Every method gives the same results on a GPU as on the CPU."""

from functools import cache

import numpy as np
import pytest
from backend.method_helpers import (
    list_kernel_passes,
    render_ghost_clip,
    run_auto_on_large_frames,
    select_inputs,
)
from helpers.model_state import get_state
from helpers.synthetic_clips import compute_iou, compute_masks, generate_box_clip

import figureground as fg
from figureground._backend.cuda import backend
from figureground._methods import METHODS


def create_subtractors(method, **settings):
    return fg.Subtractor(method, **settings), fg.Subtractor(method, device="cuda", **settings)


def assert_same_model(on_cpu, on_gpu):
    cpu_result, gpu_result = get_state(on_cpu), get_state(on_gpu)
    for name in cpu_result.keys() - {"header"}:
        if on_cpu.method == "auto":
            # On the CPU it combines some parameters in float64, which can change their last bit.
            assert np.isclose(cpu_result[name], gpu_result[name], rtol=1e-4).mean() > 0.999, name
        else:
            np.testing.assert_array_equal(cpu_result[name], gpu_result[name], err_msg=name)


@pytest.mark.parametrize("method", METHODS)
def test_masks_match_cpu_in_simulator(simulated_gpu, method):
    clip = select_inputs(method, generate_box_clip(7, 6, 14))
    # In such a short clip, only a high learning rate replaces and reorders components.
    settings = {} if method == "auto" else {"learning_rate": 0.2, "cleanup": False}
    on_cpu, on_gpu = create_subtractors(method, **settings)
    expected = compute_masks(on_cpu, clip)
    assert 0.1 < (expected > 0).mean() < 0.5
    assert compute_iou(expected, compute_masks(on_gpu, clip)) >= 0.99
    assert_same_model(on_cpu, on_gpu)


@cache
def train_subtractors(method):
    on_cpu, on_gpu = create_subtractors(method, fps=5)
    clip = select_inputs(method, render_ghost_clip())
    return on_cpu, on_gpu, compute_masks(on_cpu, clip), compute_masks(on_gpu, clip)


@pytest.mark.parametrize("method", METHODS)
def test_compiled_kernels_match_cpu(compiled_gpu, method):
    on_cpu, on_gpu, expected, actual = train_subtractors(method)
    assert compute_iou(expected, actual) >= 0.99
    assert_same_model(on_cpu, on_gpu)


@pytest.mark.parametrize("method", ["auto", "harville", "stauffer-grimson"])
def test_model_queries_match_cpu(compiled_gpu, method):
    on_cpu, on_gpu, *_ = train_subtractors(method)
    # Each query follows a new frame, which makes the host copy of the state stale.
    queries = [
        fg.Subtractor.background,
        fg.Subtractor.components,
        lambda subtractor: [subtractor.score()],
    ]
    queries += [lambda subtractor: [subtractor.saturated()]] * (method == "stauffer-grimson")
    for query, frame in zip(queries, select_inputs(method, render_ghost_clip()), strict=False):
        for subtractor in on_cpu, on_gpu:
            subtractor.apply(*frame, absorb=np.tri(50, 75))
        for cpu_result, gpu_result in zip(query(on_cpu), query(on_gpu), strict=True):
            if isinstance(cpu_result, np.ndarray):
                assert np.isclose(cpu_result, gpu_result, rtol=1e-4).mean() > 0.999


def test_reconfigured_rank_order_matches_cpu(compiled_gpu):
    on_cpu, on_gpu = create_subtractors("harville", learning_rate=0.1)
    for subtractor in on_cpu, on_gpu:
        compute_masks(subtractor, list(generate_box_clip(10)))
        subtractor.configure(rank_by="weight")
    assert_same_model(on_cpu, on_gpu)


def test_auto_matches_cpu_on_downsampled_frames(compiled_gpu):
    expected, on_cpu = run_auto_on_large_frames()
    actual, on_gpu = run_auto_on_large_frames(device="cuda")
    assert compute_iou(expected, actual) >= 0.99
    assert_same_model(on_cpu, on_gpu)


def test_every_kernel_pass_is_compiled(compiled_gpu):
    run_auto_on_large_frames(device="cuda")
    for method in METHODS:
        train_subtractors(method)
    for method in "auto", "harville", "stauffer-grimson":
        train_subtractors(method)[1].score()
        train_subtractors(method)[1].components()
    test_reconfigured_rank_order_matches_cpu(compiled_gpu)
    kernel_passes = list_kernel_passes()
    assert len(kernel_passes) > 15
    assert not kernel_passes - {specialization[0] for _, specialization in backend._kernel_cache}


@pytest.mark.parametrize("method", ["auto", "harville-fast", "lee"])
@pytest.mark.parametrize("devices", [("cpu", "cuda"), ("cuda", "cpu")])
def test_model_continues_exactly_after_device_change(compiled_gpu, method, devices, tmp_path):
    clip = select_inputs(method, generate_box_clip(24))
    unmoved, moved = (fg.Subtractor(method, device=devices[0]) for _ in range(2))
    for subtractor in unmoved, moved:
        compute_masks(subtractor, clip[:12])
    moved.save(tmp_path / "model.npz")
    moved.configure(device=devices[1])
    loaded = fg.Subtractor.load(tmp_path / "model.npz", device=devices[1])
    assert fg.Subtractor.load(tmp_path / "model.npz").settings.device == devices[0]
    expected = compute_masks(unmoved, clip[12:])
    for subtractor in moved, loaded:
        assert isinstance(subtractor._model.backend, backend.CudaBackend) == (devices[1] == "cuda")
        np.testing.assert_array_equal(compute_masks(subtractor, clip[12:]), expected)
        assert_same_model(unmoved, subtractor)
