"""Compiled SIMD stages agree with the same stages run as plain Python on one pixel."""

from typing import NamedTuple

import numpy as np
import pytest
from helpers.synthetic_clips import generate_box_clip

import figureground as fg
from figureground._backend.cpu import CpuBackend
from figureground._backend.kernel_input import EMPTY_MASK, KernelInput
from figureground._backend.kernel_pass import KernelPass, PassInvocation
from figureground._backend.pixel_loaders import load_observation
from figureground._backend.tiling import Tile, TileLayout, allocate_state_array, read_field_images
from figureground._jit.simd import jit_inline, store_record
from figureground._methods.gmm.harville import stages

CHANNELS = "luma", "u", "v"


class ObservationBuffers(NamedTuple):
    observations: np.ndarray


@jit_inline
def store_observation(buffers, params, tile, observation):
    store_record(buffers.observations, 0, tile.grouped_index, observation, True)


STORE_PASS = KernelPass(reads=(), writes=("observations",), process=store_observation)


def load_yuv_images(kernel_input, layout):
    """Return the Y, U and V images that the compiled loaders produce."""
    output = allocate_state_array(layout, 1, dict.fromkeys(CHANNELS, np.float32))
    buffers = ObservationBuffers(output)
    invocation = PassInvocation(STORE_PASS, buffers, (), kernel_input, layout, EMPTY_MASK)
    CpuBackend().run_pass(invocation, host_buffers=(), max_threads=1)
    return np.array([read_field_images(layout, output, name)[0] for name in CHANNELS])


def allocate_single_lane(state_array):
    fields = [(name, np.float32, (1,)) for name in state_array.dtype.names]
    return np.zeros((len(state_array), 1), fields)


@pytest.mark.parametrize("x", [3, 20])
def test_scalar_execution_is_bit_identical_to_its_lane(x):
    subtractor, y = fg.Subtractor("harville", cleanup=False, learning_rate=0.1), 10
    tile = Tile(raster_index=0, grouped_index=0, component_count=4)
    for index, (color, depth, _) in enumerate(generate_box_clip(60)):
        mask = subtractor.apply(color, depth)
        observation = load_observation(
            *KernelInput.from_images(color, depth, depth_unit=0.001), y, x
        )
        model = subtractor._model
        params = model.params._replace(learn=True, min_sample_fraction=np.float32(1 / (index + 1)))
        if index == 0:
            buffers = stages.HarvilleBuffers(*map(allocate_single_lane, model.buffers))
            stages.ABSORB_PASS.process(buffers, params, tile, observation)
        else:
            is_foreground = stages.FULL_UPDATE_PASS.classify(buffers, params, tile, observation)
            assert is_foreground == bool(mask[y, x])
    for field, images in model.read_state().items():
        state_array = next(array for array in buffers if field in array.dtype.names)
        np.testing.assert_array_equal(state_array[field][:, 0, 0], images[:, y, x], err_msg=field)


@pytest.mark.parametrize("channel_count", [3, 4])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_compiled_loader_matches_python_definition(channel_count, dtype):
    shape = 2, 37, channel_count
    kernel_input = KernelInput.from_images(
        np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype)
    )
    compiled = load_yuv_images(kernel_input, TileLayout.from_frame_size(2, 37, 1))
    for x in range(37):
        observation = load_observation(*kernel_input, 1, x)
        np.testing.assert_allclose(observation[:3], compiled[:, 1, x], atol=1e-4)


def test_layouts_that_differ_only_in_row_offset_get_separate_kernels():
    gray = np.random.default_rng(0).integers(0, 256, (8, 48), np.uint8)
    layout = TileLayout.from_frame_size(8, 48, 1, group_count=4)
    for row_offset in 0, 1:
        luma, _, _ = load_yuv_images(
            KernelInput.from_images(gray), layout._replace(group_row_offset=row_offset)
        )
        np.testing.assert_array_equal(luma, gray)
