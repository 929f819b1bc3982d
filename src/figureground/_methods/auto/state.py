"""The saved state of `auto`: its arrays, and their conversion from format version 1."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from figureground._backend.colorspace import NEUTRAL_CHROMA
from figureground._methods.auto.buffers import Geometry, choose_geometry
from figureground._methods.auto.downsampling import select_rows
from figureground._methods.auto.model_update import MAX_VISIBLE_SECONDS
from figureground._methods.auto.records import CellModel, ColorModel, DepthModel
from figureground.frame import Image

DEVIATION_PER_SIGMA = 0.8
"""The mean absolute deviation of a Gaussian whose σ is 1."""


class StateField(NamedTuple):
    """Where a saved array lies in `AutoBuffers`."""

    buffer_name: str
    field_index: int
    size: tuple[int, int]


def list_state_fields(geometry: Geometry, has_depth: bool) -> dict[str, StateField]:
    groups = [
        ("color_model", ColorModel._fields, geometry.padded_size),
        ("cell_model", CellModel._fields, geometry.cell_counts),
    ]
    frame_size = geometry.height, geometry.width
    if geometry.scale > 1:
        groups.append(("color_detail", ("luma_detail", "u_detail", "v_detail"), frame_size))
    if has_depth:
        groups.append(("depth_model", DepthModel._fields, geometry.padded_size))
    if has_depth and geometry.scale > 1:
        groups.append(("depth_detail", ("depth_detail",), frame_size))
    return {
        name: StateField(buffer_name, index, size)
        for buffer_name, names, size in groups
        for index, name in enumerate(names)
    }


def enlarge_to_frame(image: Image, geometry: Geometry) -> Image:
    """Repeat each pixel of a working image, and crop the result to the frame."""
    scale = geometry.scale
    return image.repeat(scale, axis=0).repeat(scale, axis=1)[: geometry.height, : geometry.width]


def _reduce_to_working_size(image: Image, geometry: Geometry) -> Image:
    """Average the same pixels as `downsample_frame` does."""
    (height, width), scale = geometry.padded_size, geometry.scale
    rows = [select_rows(y, scale, geometry.height) for y in range(geometry.working_height)]
    padding = (0, height - len(rows)), (0, width * scale - geometry.width)
    padded = np.pad(image[np.array(rows)].mean(axis=1), padding)
    return np.asarray(padded.reshape(height, width, scale).mean(axis=2))


def compose_frame_state(state: Mapping[str, Image], geometry: Geometry) -> dict[str, Image]:
    """Return the per-pixel fields of a state as H×W images, with the detail added to the means."""
    return {
        name: enlarge_to_frame(state[name][0], geometry) + state.get(f"{name}_detail", [0])[0]
        for name in (*ColorModel._fields, *DepthModel._fields)
        if name in state
    }


def decompose_frame_state(images: Mapping[str, Image], geometry: Geometry) -> dict[str, Image]:
    """Invert `compose_frame_state`. The statistics of cells are 0, and are learned again."""
    state = {name: _reduce_to_working_size(image, geometry) for name, image in images.items()}
    has_depth = "depth" in images
    if has_depth:
        has_sample = _reduce_to_working_size((images["depth"] > 0).astype(np.float32), geometry)
        state["depth"] = (state["depth"] / np.maximum(has_sample, 1e-6)).clip(min=0)
    for name in {"luma", "u", "v", "depth"} & state.keys():
        state[f"{name}_detail"] = images[name] - enlarge_to_frame(state[name], geometry)
    return {
        name: state.get(name, np.zeros(field.size, np.float32))[None]
        for name, field in list_state_fields(geometry, has_depth).items()
    }


def convert_version_1_state(
    read_image: Callable[[str], Image], has_color: bool, has_depth: bool, min_area: float
) -> dict[str, Image]:
    """Return the state that holds the background of a model in format version 1.

    `read_image` returns an H×W array of that model by its stored name.
    """
    images = {
        "luma_deviation": DEVIATION_PER_SIGMA * read_image("luma_sigma"),
        "occluded_seconds": read_image("covered_for"),
    }
    visible_seconds = read_image("seen_for").clip(0, MAX_VISIBLE_SECONDS)
    images |= dict.fromkeys(["visible_seconds", "mode_seconds"], visible_seconds)
    if has_color:
        images |= dict.fromkeys(["luma", "recent_luma", "mode_luma"], read_image("luma"))
        images |= {name: read_image(name) - NEUTRAL_CHROMA for name in ("u", "v")}
        images["chroma_deviation"] = 2 * DEVIATION_PER_SIGMA * read_image("chroma_sigma")
    if has_depth:
        images |= {name: read_image(name) for name in ("depth", "valid_fraction")}
        images["depth_deviation"] = DEVIATION_PER_SIGMA * read_image("depth_sigma")
    height, width = visible_seconds.shape
    return decompose_frame_state(images, choose_geometry(height, width, min_area))
