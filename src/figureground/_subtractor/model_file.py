"""The model file: a subtractor's state as named arrays, with a format version and migrations.

The arrays are `figureground_version`, `header` (JSON text), an optional `roi`, and the method's
per-pixel state, each of shape K×H×W. Pickling uses the same arrays.

To change what is stored, increment `FORMAT_VERSION` and add a function to `MIGRATIONS`.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from figureground._backend.protocol import Backend, create_backend
from figureground._config.method import Settings
from figureground._methods import find_method
from figureground._methods.auto import Auto
from figureground._methods.auto.state import convert_version_1_state
from figureground._methods.base import Method, ModelShape
from figureground._methods.stored_names import get_stored_name
from figureground._subtractor.input_format import InputFormat
from figureground._subtractor.npz import read_arrays
from figureground._subtractor.validation import check_same_size
from figureground.errors import (
    DeviceError,
    InputError,
    MissingExtraError,
    SettingError,
    make_read_error,
)
from figureground.frame import Image, check_size

type Migration = Callable[[dict[str, Any], dict[str, Image]], None]
"""Edits the parsed header and the dict of arrays in place, both under their stored keys.

Neither has been validated yet. The arrays may be read-only, so replace them instead of writing to
them.
"""


def _migrate_from_version_1(header: dict[str, Any], arrays: dict[str, Image]) -> None:
    """Convert the state of `auto`, which has a working resolution and cells from version 2 on."""
    stream = header["stream"]
    if header["method"] != "auto" or stream is None:
        return
    shape = 1, stream["height"], stream["width"]
    state = convert_version_1_state(
        lambda name: _get_state_array(arrays, name, shape)[0].astype(np.float32),
        has_color=stream["channels"] > 0,
        has_depth=stream["has_depth"],
        min_area=Auto.Settings.validate_options(header["settings"]).min_area,
    )
    arrays |= {get_stored_name(field): images for field, images in state.items()}
    header["clocks"] = dict.fromkeys(Auto.STORED_SCALAR_NAMES, 0.0)


FORMAT_VERSION = 2
MIGRATIONS: dict[int, Migration] = {1: _migrate_from_version_1}
"""`MIGRATIONS[n]` converts format version n to version n + 1."""

_STORED_KEYS = {
    "method_name": "method",
    "settings": "settings",
    "input_format": "stream",
    "frame_count": "frames",
    "timestamp": "time",
    "scalar_state": "clocks",
    "camera_tampered": "disturbed",
}
"""The key of each `_ModelHeader` field in the file. Changing a key requires a migration."""

_MAX_HEADER_BYTES = 2**16

# The accepted values of each state array, by stored name. The ranges include all that any frames
# and settings can produce, and exclude values that would overflow in a kernel.
_VALUE_RANGES = {
    **dict.fromkeys(("u", "v", "red", "green", "blue"), (-1e12, 1e12)),
    **dict.fromkeys(("variance", "luma_spread", "chroma_spread", "depth_spread"), (0.0, 1e24)),
    **dict.fromkeys(("weight", "valid_fraction", "mean_rate"), (0.0, 1e3)),
    **dict.fromkeys(("luma_detail", "u_detail", "v_detail", "depth_detail"), (-1e12, 1e12)),
    "seen_for": (-1e3, 1e15),
}
_DEFAULT_VALUE_RANGE = 0.0, 1e15


class SubtractorState(NamedTuple):
    """References to the parts of a subtractor, not copies of them.

    `input_format` and `model` are None until the subtractor has learned from a frame.
    """

    method_name: str
    settings: Settings
    input_format: InputFormat | None
    model: Method[Any] | None
    backend: Backend


class _ModelHeader(BaseModel):
    model_config = ConfigDict(
        alias_generator=lambda name: _STORED_KEYS.get(name, name), validate_by_name=True
    )

    method_name: str
    settings: dict[str, Any]
    input_format: InputFormat | None
    frame_count: int = Field(ge=0, le=10**15)
    timestamp: float = Field(allow_inf_nan=False)
    scalar_state: dict[str, Annotated[float, Field(ge=0, le=1e15)]]
    camera_tampered: bool = False


def serialize_state(state: SubtractorState) -> dict[str, Image]:
    """Return the arrays of the model file, by stored name."""
    method_name, settings, input_format, model, _ = state
    header = _ModelHeader(
        method_name=method_name,
        settings=settings.model_dump(mode="json"),
        input_format=input_format,
        frame_count=model.frame_count if model else 0,
        timestamp=model.timestamp if model else 0.0,
        scalar_state=model.stored_scalars if model else {},
        camera_tampered=model.camera_tampered if model else False,
    )
    return {
        # A corrupt entry in a zip's central directory can hide the entries after it. With the only
        # optional array first, that always shows up as a missing required array.
        **({} if settings.roi is None else {"roi": settings.roi}),
        "figureground_version": np.array(FORMAT_VERSION),
        "header": np.array(header.model_dump_json(by_alias=True)),
        **(model.export_state() if model else {}),
    }


def deserialize_state(arrays: Mapping[str, Image], device: str | None = None) -> SubtractorState:
    """Migrate and validate the arrays of a model file, and build the state that they describe.

    `device`, if given, overrides the stored setting.
    """
    header, arrays = _read_and_migrate(arrays)
    method_name, input_format, roi = header.method_name, header.input_format, arrays.get("roi")
    method_class = find_method(method_name)
    if roi is not None and roi.ndim != 2:
        raise InputError(f"roi should be H×W, not {roi.shape}")
    overrides = {} if device is None else {"device": device}
    settings = method_class.Settings.validate_options({**header.settings, "roi": roi, **overrides})
    backend = create_backend(settings.device)
    if input_format is None:
        return SubtractorState(method_name, settings, None, None, backend)

    check_size(input_format.width, input_format.height)
    if roi is not None:
        check_same_size("roi", roi.shape, input_format.shape)
    channel_count, has_depth = input_format.channel_count, input_format.has_depth
    if (has_depth and not method_class.uses_depth) or not (channel_count or has_depth):
        raise InputError(
            f"{method_name} cannot have learned from frames with channels={channel_count} and "
            f"has_depth={has_depth}"
        )
    expected_keys, actual_keys = list(method_class.STORED_SCALAR_NAMES), list(header.scalar_state)
    if set(actual_keys) != set(expected_keys):
        raise InputError(f"header.clocks should be {expected_keys}, not {actual_keys}")
    state_arrays = _read_state_arrays(arrays, method_class, settings, input_format.model_shape)

    model = method_class(settings, input_format.model_shape, backend)
    model.frame_count, model.timestamp = max(header.frame_count, 1), header.timestamp
    model.stored_scalars, model.camera_tampered = header.scalar_state, header.camera_tampered
    model.restore_state(state_arrays)
    return SubtractorState(method_name, settings, input_format, model, backend)


def load_state(path: Path, device: str | None) -> SubtractorState:
    """Read a model file. Errors about its content name `path`."""
    if device is not None:
        Settings.validate_options({"device": device})
    try:
        return deserialize_state(read_arrays(path), device)
    except (DeviceError, MissingExtraError) as error:
        hint = "" if device else f'{path} was saved from a GPU, and loads with device="cpu" too. '
        raise type(error)(f"{hint}{error}") from error
    except OSError as error:
        raise make_read_error(f"the model {path}", error) from error
    except (InputError, SettingError, MemoryError) as error:
        raise InputError(f"{path} is not a usable figureground model: {error}") from error


def _read_and_migrate(arrays: Mapping[str, Image]) -> tuple[_ModelHeader, dict[str, Image]]:
    """Return the validated header and the arrays, both in the current format version."""
    version = int(_get_array(arrays, "figureground_version", "iu", ()))
    if not 1 <= version <= FORMAT_VERSION:
        raise InputError(
            f"its format is version {version}, and this release reads versions from 1 up to "
            f"{FORMAT_VERSION}"
        )
    header_array = _get_array(arrays, "header", "U", ())
    if header_array.nbytes > _MAX_HEADER_BYTES:
        raise InputError(
            f"its header is {header_array.nbytes:,} bytes long; the limit is {_MAX_HEADER_BYTES:,}"
        )
    header_text = header_array.tobytes().decode("utf-32-le", "replace")
    arrays = dict(arrays)
    try:
        stored_header = TypeAdapter(dict[str, Any]).validate_json(header_text)
        _apply_migrations(stored_header, arrays, version)
        return _ModelHeader.model_validate(stored_header, by_name=False), arrays
    except ValidationError as error:
        first_error = error.errors()[0]
        key_path = ".".join(map(str, ("header", *first_error["loc"])))
        raise InputError(f"{key_path}: {first_error['msg']}") from None


def _apply_migrations(header: dict[str, Any], arrays: dict[str, Image], version: int) -> None:
    for old_version in range(version, FORMAT_VERSION):
        migrate = MIGRATIONS[old_version]
        try:
            migrate(header, arrays)
        except InputError:
            raise
        # A migration indexes into unvalidated data, so these errors mean a malformed file.
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"it is not valid in format {old_version} ({error!r})") from error


def _get_array(
    arrays: Mapping[str, Image], name: str, dtype_kinds: str, shape: tuple[int, ...]
) -> Image:
    """Return `arrays[name]`, which must have `shape` and a `dtype.kind` among `dtype_kinds`."""
    if name not in arrays:
        raise InputError(f"it has no array named {name}")
    array = arrays[name]
    if array.shape != shape:
        raise InputError(f"{name} should be of shape {shape}, not {array.shape}")
    if array.dtype.kind not in dtype_kinds:
        raise InputError(f"{name} should not be of type {array.dtype}")
    return array


def _read_state_arrays(
    arrays: Mapping[str, Image],
    method_class: type[Method[Any]],
    settings: Settings,
    model_shape: ModelShape,
) -> dict[str, Image]:
    """Return the method's state arrays, after checking their shapes and value ranges."""
    state_arrays = {}
    for field, shape in method_class.get_state_shapes(settings, model_shape).items():
        name = get_stored_name(field)
        state_arrays[name] = _get_state_array(arrays, name, shape)
    return state_arrays


def _get_state_array(arrays: Mapping[str, Image], name: str, shape: tuple[int, ...]) -> Image:
    array = _get_array(arrays, name, "f", shape)
    low, high = _VALUE_RANGES.get(name, _DEFAULT_VALUE_RANGE)
    if not low <= float(array.min()) <= float(array.max()) <= high:
        raise InputError(f"{name} holds values that are not finite, or not {low:g} to {high:g}")
    return array
