"""The GPU loads every pixel format like the CPU, from host memory and from device memory."""

from typing import NamedTuple

import numpy as np
import pytest
from backend.cuda.external_arrays import ExternalArray

import figureground as fg
from figureground._backend.kernel_input import EMPTY_MASK
from figureground._backend.kernel_pass import KernelPass, PassInvocation
from figureground._backend.protocol import create_backend
from figureground._backend.tiling import TileLayout, allocate_state_array, read_field_images
from figureground._config.method import DepthSettings
from figureground._jit.simd import jit_inline, store_record
from figureground._subtractor.input_format import InputFormat, validate_frame
from figureground.frame import Planes

HEIGHT, WIDTH = 5, 141
RNG = np.random.default_rng(0)
BYTES = RNG.integers(0, 256, (HEIGHT, WIDTH, 4), np.uint8)
FLOATS = RNG.uniform(-0.1, 1.1, (3, HEIGHT, WIDTH)).astype(np.float32)
MILLIMETERS = RNG.choice([0, 700, 3000, 65535], (HEIGHT, WIDTH))
METERS = RNG.choice(np.float32([0, -1, 2.5, np.nan, np.inf]), (HEIGHT, WIDTH))
NV12 = RNG.integers(0, 256, (3, 71, 2), np.uint8)

FORMATS = {
    "BGRA, flipped": (BYTES[::-1], MILLIMETERS.astype(np.uint16)[:, ::-1]),
    "channels first": (FLOATS.transpose(1, 2, 0), METERS),
    "half and double": (FLOATS.transpose(1, 2, 0).astype(np.float16), METERS.astype(np.float64)),
    "gray floats": (FLOATS[0, ..., None], METERS),
    "NV12": (
        Planes(BYTES[..., 0], NV12[..., 0], NV12[..., 1], True, False, None),
        MILLIMETERS.astype(np.int32) - 5,
    ),
}


class OutputBuffers(NamedTuple):
    observations: np.ndarray


@jit_inline
def store_observation(buffers, params, tile, observation):
    store_record(buffers.observations, 0, tile.grouped_index, observation, True)


STORE_PASS = KernelPass(reads=(), writes=("observations",), process=store_observation)


def load_observations(color, depth, device):
    """Return the Y, U, V and depth images that the pixel loaders produce on `device`."""
    settings, fields = DepthSettings(), ("luma", "u", "v", "depth")
    layout = TileLayout.from_frame_size(HEIGHT, WIDTH, 1)
    output = allocate_state_array(layout, 1, dict.fromkeys(fields, np.float32))
    with create_backend(device) as backend:
        frame = validate_frame(color, depth, settings, backend)
        kernel_input = InputFormat.from_first_frame(frame, settings).make_kernel_input(frame)
        buffers = OutputBuffers(output)
        invocation = PassInvocation(STORE_PASS, buffers, (), kernel_input, layout, EMPTY_MASK)
        backend.run_pass(invocation, host_buffers=(), max_threads=1)
        backend.copy_to_host(output)
    return [read_field_images(layout, output, field) for field in fields]


@pytest.mark.parametrize("name", FORMATS)
def test_device_frames_load_as_on_cpu(compiled_gpu, name):
    color, depth = FORMATS[name]
    expected = load_observations(color, depth, "cpu")
    if isinstance(color, Planes):
        color = Planes(*map(ExternalArray, color[:3]), *color[3:])
    actual = load_observations(
        color if name == "NV12" else ExternalArray(color), ExternalArray(depth), "cuda"
    )
    # With 16-bit samples, a CPU without fused multiply-add rounds differently.
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("name", ["BGRA, flipped", "channels first"])
def test_host_frames_load_as_on_cpu(compiled_gpu, name):
    actual = load_observations(*FORMATS[name], "cuda")
    np.testing.assert_allclose(actual, load_observations(*FORMATS[name], "cpu"), atol=1e-4)


@pytest.mark.parametrize(
    ("color", "depth"),
    [
        (FLOATS.transpose(1, 2, 0) * 255, None),
        (np.where(BYTES[..., 0] == BYTES[2, 9, 0], np.nan, FLOATS[0]), None),
        (FLOATS, None),
        (BYTES.astype(np.int32), None),
        (BYTES, MILLIMETERS.astype(np.float32)),
        (BYTES, BYTES[..., 0]),
        (BYTES, METERS[1:]),
    ],
)
def test_invalid_frame_gives_same_error_as_on_cpu(compiled_gpu, color, depth):
    with pytest.raises(fg.Error) as expected:
        fg.Subtractor("harville").apply(color, depth)
    on_device = ExternalArray(color), None if depth is None else ExternalArray(depth)
    with pytest.raises(fg.Error) as actual:
        fg.Subtractor("harville", device="cuda").apply(*on_device)
    assert str(actual.value) == str(expected.value)
