"""The options of a batch: validated once, then specialized and fingerprinted for each input."""

import glob
import hashlib
import json
import os
import re
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from figureground._config.run import RunOptions
from figureground.errors import InputError, SettingError
from figureground.outputs import OUTPUTS, validate_output_targets
from figureground.runs.batch.discovery import BatchInput
from figureground.runs.batch.manifest import MANIFEST_FILENAME
from figureground.runs.batch.output_directory import EVENTS_TABLE, OutputDirectory, get_stem
from figureground.runs.config import get_output_paths
from figureground.runs.runner import build_subtractor
from figureground.sources.paths import find_paths, sort_paths_naturally

_STREAM_OPTIONS = ("depth", "right")
"""The options that name a second image stream of an input."""
_SIDECAR_OPTIONS = (*_STREAM_OPTIONS, "calibration", "roi", "load_model")
"""The options that name sidecar files, which are read together with an input."""
_PLACEHOLDER = re.compile(r"\{(dir|name|stem)\}")


class JobTemplate:
    """The options that all inputs share. Sidecar paths may contain placeholders."""

    def __init__(self, options: RunOptions, output_directory: OutputDirectory) -> None:
        self._output_directory = output_directory
        self._options = options = options.model_copy(
            update={"input": None, "force": False, "events": options.events or Path(EVENTS_TABLE)}
        )
        self._sidecar_patterns = {
            option: value if isinstance(value, tuple) else (str(value),)
            for option in _SIDECAR_OPTIONS
            if (value := getattr(options, option)) is not None
        }
        self._validate_outputs()
        self._serialized_settings = self._serialize_settings()

    def exclude_sidecars(self, inputs: list[BatchInput]) -> list[BatchInput]:
        """Return `inputs` without those that are a sidecar of another, such as its depth video."""
        sidecar_paths = {
            real_path
            for batch_input in inputs
            for option in self._sidecar_patterns
            for real_path in map(os.path.realpath, self._find_sidecars_if_any(option, batch_input))
            if real_path != batch_input.real_path
        }
        primary_inputs = [
            batch_input for batch_input in inputs if batch_input.real_path not in sidecar_paths
        ]
        for option in _STREAM_OPTIONS:
            is_shared = option in self._sidecar_patterns and not self._has_placeholder(option)
            if is_shared and len(primary_inputs) > 1:
                raise SettingError(
                    f"{option} would be the same for all {len(primary_inputs):,} inputs; use a "
                    f"pattern with placeholders, such as '{{dir}}/{{stem}}-{option}.mkv'"
                )
        return primary_inputs

    def make_options(self, batch_input: BatchInput) -> RunOptions:
        """Return one input's options. Input paths are absolute, and output paths stay relative."""
        path = Path(batch_input.name).absolute()
        update: dict[str, Any] = {"input": batch_input.image_paths or str(path)}
        for option in self._sidecar_patterns:
            paths = self._find_sidecars(option, batch_input)
            update[option] = tuple(map(str, paths)) if option in _STREAM_OPTIONS else paths[0]
            if option == "calibration":
                update[option] = str(paths[0])
            # An input that is its own depth stream is depth-only.
            if option == "depth" and list(map(os.path.realpath, paths)) == [batch_input.real_path]:
                update["depth"], update["input"] = update["input"], None
        return self._options.model_copy(update=update)

    def compute_fingerprint(self, batch_input: BatchInput) -> str:
        """Hash the settings, and the name, size and modification time of each file that is read.

        Manifests store this value, so a change to the hashed bytes invalidates finished results.
        """
        input_paths = list(map(Path, batch_input.image_paths or [batch_input.real_path]))
        paths_by_option = {"input": input_paths} | {
            option: self._find_sidecars(option, batch_input) for option in self._sidecar_patterns
        }
        digest = hashlib.sha256(self._serialized_settings)
        for option, paths in paths_by_option.items():
            for path in paths:
                if self._output_directory.is_batch_output(path):
                    raise InputError(f"{path} is among the results that this batch replaces")
                for metadata in self._iter_file_metadata(path):
                    digest.update(repr((option, *metadata)).encode())
        return digest.hexdigest()[:32]

    def _iter_file_metadata(
        self, path: Path, ancestors: tuple[Path, ...] = ()
    ) -> Iterator[tuple[str, int, int]]:
        """Yield (name, size, mtime) for each file under `path`. `ancestors` detects link cycles."""
        stat_result = path.stat()
        if path.is_file():
            yield path.name, stat_result.st_size, stat_result.st_mtime_ns
        elif not path.is_dir():
            raise InputError(f"{path} is not a file or a directory")
        elif (real_path := path.resolve()) not in ancestors:
            entries = sort_paths_naturally(path.iterdir())
            if self._output_directory.is_same_path(path):
                is_batch_output = self._output_directory.is_batch_output
                entries = [entry for entry in entries if not is_batch_output(entry)]
            for entry in entries:
                if entry.is_file() or entry.is_dir():
                    yield from self._iter_file_metadata(entry, (*ancestors, real_path))

    def _has_placeholder(self, option: str) -> bool:
        return any(map(_PLACEHOLDER.search, self._sidecar_patterns.get(option, ())))

    def _find_sidecars(self, option: str, batch_input: BatchInput) -> list[Path]:
        """Expand the placeholders in `option` for `batch_input`, and return the matching paths."""
        path = Path(os.path.normpath(Path(batch_input.name).absolute()))
        values = {"dir": str(path.parent), "name": path.name, "stem": get_stem(path)}
        patterns = tuple(
            _PLACEHOLDER.sub(lambda match: glob.escape(values[match[1]]), template)
            for template in self._sidecar_patterns[option]
        )
        return [sidecar.absolute() for sidecar in find_paths(patterns)]

    def _find_sidecars_if_any(self, option: str, batch_input: BatchInput) -> list[Path]:
        try:
            return self._find_sidecars(option, batch_input)
        except OSError:
            return []

    def _validate_outputs(self) -> None:
        paths = get_output_paths(self._options)
        for name, path in paths.items():
            is_outside = path.anchor or ".." in path.parts or not path.parts
            if is_outside or path.parts[0] == MANIFEST_FILENAME:
                raise SettingError(
                    f"in a batch, {name} must be a relative path inside each input's directory, "
                    f"not {path}"
                )
        # Nothing is written, so the frame rate is arbitrary.
        outputs = {name: OUTPUTS[name](path, 30, self._options) for name, path in paths.items()}
        for output in outputs.values():
            output.path = self._output_directory.staging_root / output.path
        validate_output_targets(outputs, [], force=False)

    def _serialize_settings(self) -> bytes:
        """Return a canonical form of the options that affect results.

        Building a subtractor rejects invalid settings before any task starts, and normalizes
        equivalent values such as "30" and 30.0.
        """
        options = self._options
        for option, patterns in self._sidecar_patterns.items():
            if not self._has_placeholder(option):
                find_paths(patterns)  # Raises if a sidecar that all inputs share is missing.
        method, settings = options.method, dict(options.settings)
        if not self._has_placeholder("load_model"):
            update = {"roi": None} if self._has_placeholder("roi") else {}
            subtractor = build_subtractor(options.model_copy(update=update))
            method, settings = subtractor.method, dict(subtractor.settings)
        settings.pop("threads", None)
        excluded = {"method", "settings", "checkpoint_every", *_SIDECAR_OPTIONS}
        content = [version("figureground"), method, settings, options.model_dump(exclude=excluded)]
        return json.dumps(content, default=_serialize_value).encode()


def _serialize_value(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
    return str(value)
