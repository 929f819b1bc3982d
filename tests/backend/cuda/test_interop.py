"""Arrays of other libraries are accepted and returned, with correct stream ordering."""

import gc
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from backend.cuda.external_arrays import (
    FAKE_LIBRARIES,
    ExternalArray,
    create_stream,
    download_array,
)
from helpers.synthetic_clips import compute_masks, generate_box_clip

import figureground as fg

CLIP = [(color, depth) for color, depth, _ in generate_box_clip(8)]
SIZE = CLIP[0][1].shape
COPY_FUNCTIONS = "cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync"


def create_gpu_subtractor(method="harville", **settings):
    return fg.Subtractor(method, device="cuda", **settings)


def compute_cpu_masks(method="harville", **settings):
    return compute_masks(fg.Subtractor(method, **settings), CLIP)


@pytest.fixture
def import_library(compiled_gpu, monkeypatch):
    def import_module(name):
        if not compiled_gpu.is_real:
            monkeypatch.setitem(sys.modules, name, FAKE_LIBRARIES[name])
        return pytest.importorskip(name)

    return import_module


SETTINGS = [{"cleanup": False}, {"cleanup": True}, {"method": "auto"}]


@pytest.mark.parametrize("settings", SETTINGS)
def test_cupy_input_gives_cupy_mask_on_current_stream(import_library, settings):
    cupy, subtractor = import_library("cupy"), create_gpu_subtractor(**settings)
    for frame, expected in zip(CLIP, compute_cpu_masks(**settings), strict=True):
        with cupy.cuda.Stream(non_blocking=True):
            mask = subtractor.apply(*map(cupy.asarray, frame))
            assert isinstance(mask, cupy.ndarray)
            np.testing.assert_array_equal(mask.get(), expected)


@pytest.mark.parametrize("settings", SETTINGS)
def test_torch_input_gives_torch_mask_on_current_stream(import_library, settings):
    torch, subtractor = import_library("torch"), create_gpu_subtractor(**settings)

    def assert_mask_equals(frame, expected):
        mask = subtractor.apply(*(torch.as_tensor(image, device="cuda") for image in frame))
        assert isinstance(mask, torch.Tensor)
        np.testing.assert_array_equal(np.asarray(mask.cpu()), expected)

    for index, pair in enumerate(zip(CLIP, compute_cpu_masks(**settings), strict=True)):
        if index % 2:
            assert_mask_equals(*pair)
        else:
            with torch.cuda.stream(torch.cuda.Stream()):
                assert_mask_equals(*pair)


def test_work_is_ordered_when_each_array_has_its_own_stream(compiled_gpu):
    subtractor, hold = (
        create_gpu_subtractor(cleanup=False, learning_rate=0.5),
        np.tri(*SIZE, dtype=np.uint8),
    )
    reference, arrays = fg.Subtractor("harville", cleanup=False, learning_rate=0.5), []
    for frame in CLIP:
        images = *frame, hold, np.full(SIZE, 7, np.uint8)
        color, depth, device_hold, out = (ExternalArray(image, create_stream()) for image in images)
        assert subtractor.apply(color, depth, hold=device_hold, out=out) is out
        arrays.append((color, depth, device_hold, out, reference.apply(*frame, hold=hold)))
    # No stream has been synchronized yet, and the last mask depends on every frame.
    for *_, out, expected in reversed(arrays):
        np.testing.assert_array_equal(download_array(out), expected)


def test_device_frame_needs_no_copy_allocation_or_synchronization(traced_gpu, import_library):
    cupy, roi = import_library("cupy"), np.tri(*SIZE, 20)
    subtractor, out = create_gpu_subtractor(cleanup=False, roi=roi), cupy.empty(SIZE, np.uint8)
    frames = [tuple(map(cupy.asarray, frame)) for frame in CLIP]
    for index, frame in enumerate(frames):
        if index == 2:
            traced_gpu.driver.calls.clear()
        subtractor.apply(*frame, out=out)
    assert not traced_gpu.count_calls(
        *COPY_FUNCTIONS, "cuMemAlloc", "cuStreamSynchronize", "cuEventSynchronize"
    )
    np.testing.assert_array_equal(out.get(), compute_cpu_masks(cleanup=False, roi=roi)[-1])


@pytest.mark.parametrize("learn", [False, True])
def test_auto_uploads_frame_once_and_transfers_only_declared_buffers(traced_gpu, learn):
    # At 5 fps, every learned frame updates the model.
    subtractor, frame = create_gpu_subtractor("auto", fps=5, cleanup=False), CLIP[0]
    out = ExternalArray(np.zeros(SIZE, np.uint8))
    for _ in range(3):
        subtractor.apply(*frame, out=out)
    traced_gpu.driver.calls.clear()
    subtractor.apply(*frame, out=out, learn=learn)

    uploaded = [call[2] for call in traced_gpu.driver.calls if call[0] == COPY_FUNCTIONS[0]]
    downloaded = [call[1] for call in traced_gpu.driver.calls if call[0] == COPY_FUNCTIONS[1]]
    assert sorted(uploaded) == sorted(image.ctypes.data for image in frame)
    names = ["gain_samples", "cell_flags", "tamper_logit", *(["cell_gates"] if learn else [])]
    buffers = [getattr(subtractor._model.buffers, name) for name in names]
    bases = [buffer if buffer.base is None else buffer.base for buffer in buffers]
    assert downloaded == [base.ctypes.data for base in bases]
    assert not traced_gpu.count_calls("cuMemAlloc")


def test_unknown_library_gets_mask_with_cuda_array_interface(compiled_gpu):
    subtractor, stream = create_gpu_subtractor(cleanup=False), create_stream()
    frames = [fg.Frame(color=ExternalArray(color, stream), depth=depth) for color, depth in CLIP]
    masks = [subtractor.apply(frame) for frame in frames]
    np.testing.assert_array_equal(
        [download_array(mask) for mask in masks], compute_cpu_masks(cleanup=False)
    )
    np.testing.assert_array_equal(np.asarray(masks[-1]), compute_cpu_masks(cleanup=False)[-1])


def test_host_buffer_can_be_reused_right_after_apply(compiled_gpu):
    subtractor, (color, depth) = create_gpu_subtractor(cleanup=False), map(np.copy, CLIP[0])
    outputs = [ExternalArray(np.full(SIZE, 7, np.uint8)) for _ in CLIP]
    for frame, out in zip(CLIP, outputs, strict=True):
        color[:], depth[:] = frame
        subtractor.apply(color, depth, out=out)
    np.testing.assert_array_equal(
        [download_array(out) for out in outputs], compute_cpu_masks(cleanup=False)
    )


def test_all_subtractor_methods_accept_device_arrays(compiled_gpu):
    def collect_results(subtractor, convert_array):
        frames = [tuple(map(convert_array, frame)) for frame in CLIP]
        subtractor.prime(frames)
        regions = {
            "absorb": convert_array(np.tri(*SIZE)),
            "hold": convert_array(np.eye(*SIZE, dtype=bool)),
        }
        masks = [
            subtractor.apply(*frames[3], learn=False),
            subtractor.apply(*frames[4], **regions),
            subtractor.apply(frames[5][0]),
        ]
        return [*map(np.asarray, masks), subtractor.score(), subtractor.score(*frames[6])]

    actual = collect_results(create_gpu_subtractor(), ExternalArray)
    np.testing.assert_array_equal(actual, collect_results(fg.Subtractor("harville"), np.asarray))


def test_subtractors_run_in_several_threads(compiled_gpu):
    # Emulated kernels keep their special registers in a global, so they are not thread-safe.
    with ThreadPoolExecutor(3 if compiled_gpu.is_real else 1) as pool:
        for masks in pool.map(lambda _: compute_masks(create_gpu_subtractor(), CLIP), range(3)):
            np.testing.assert_array_equal(masks, compute_cpu_masks())


def test_device_memory_is_freed_without_garbage_collection(traced_gpu):
    gc.collect()
    before = set(traced_gpu.driver.memory)
    gc.disable()
    try:
        subtractor = create_gpu_subtractor()
        compute_masks(subtractor, CLIP)
        subtractor.reset()
        for _ in range(70):
            subtractor.apply(CLIP[0][0][:4], CLIP[0][1][:4])
        allocated = set(traced_gpu.driver.memory) - before
        assert 0 < sum(traced_gpu.driver.memory[address].size for address in allocated) < 40 * 2**10
        del subtractor
        assert set(traced_gpu.driver.memory) == before
    finally:
        gc.enable()
    assert traced_gpu.driver.context_depth == 0


def override_interface(array, **changes):
    external_array = ExternalArray(array)
    external_array.interface |= changes
    return external_array


def test_invalid_arrays_are_rejected_and_leave_model_unchanged(traced_gpu):
    subtractor, (color, depth) = create_gpu_subtractor(), CLIP[0]
    masks = [subtractor.apply(color, depth)]
    on_other_device, blank = ExternalArray(color), np.zeros(SIZE, np.uint8)
    traced_gpu.driver.other_device_addresses.add(on_other_device.interface["data"][0])
    hold, address = ExternalArray(blank), ExternalArray(blank).interface["data"][0]
    for arguments, message in [
        ({"frame_or_color": on_other_device}, "color is on GPU 1, but the model is on GPU 0"),
        ({"depth": override_interface(depth, strides=(81, 2))}, "not aligned"),
        ({"depth": override_interface(depth, typestr="<V2")}, "type that NumPy has"),
        ({"depth": override_interface(depth, mask=hold)}, "masked"),
        ({"out": override_interface(blank, data=(address, True))}, "writable"),
        ({"out": ExternalArray(blank[::-1])}, "C-contiguous"),
        ({"out": ExternalArray(blank[1:])}, "but the frame is"),
        (
            {"out": hold, "depth": override_interface(depth, data=hold.interface["data"])},
            "shares memory",
        ),
    ]:
        with pytest.raises(fg.Error, match=message):
            subtractor.apply(**{"frame_or_color": color, "depth": depth} | arguments)
    np.testing.assert_array_equal(
        [*masks, *compute_masks(subtractor, CLIP[1:])], compute_cpu_masks()
    )
    assert traced_gpu.driver.context_depth == 0


def test_device_frame_on_cpu_subtractor_gives_error_naming_the_setting(compiled_gpu):
    with pytest.raises(fg.Error, match='color is on a GPU; set device="cuda"'):
        fg.Subtractor().apply(ExternalArray(CLIP[0][0]))
