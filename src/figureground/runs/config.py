"""Read and write `RunOptions` as TOML. Paths in a config file are relative to its directory."""

import os
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from figureground import sources
from figureground._atomic_write import write_atomically
from figureground._config.run import RunOptions
from figureground._config.source import StrPath
from figureground._methods import METHODS
from figureground.errors import SettingError, make_read_error
from figureground.outputs import OUTPUTS

# Options that are stored as strings, because a value may be a URL or a camera name.
_SOURCE_OPTIONS = ("input", "depth", "right", "calibration")
_PATH_OPTIONS = tuple(
    name for name, field in RunOptions.model_fields.items() if field.annotation == Path | None
)
_INPUT_DIRECTORY = "{dir}"
"""The placeholder that a batch replaces with the absolute directory of each input."""


def read_config(path: StrPath) -> RunOptions:
    """Read run options from a TOML file.

    Parameters
    ----------
    path
        The config file. Relative paths in it are resolved against its directory.

    Returns
    -------
    RunOptions
        The validated options.

    Raises
    ------
    FileError
        If the file cannot be read.
    SettingError
        If the file is not valid TOML, or has an unknown key or an invalid value.
    """
    return resolve_options(path, {})


def write_config(options: RunOptions, path: StrPath) -> None:
    """Write the options that differ from their defaults to a TOML file, atomically.

    Parameters
    ----------
    options
        The options to write. A password in a URL is written as ``***``.
    path
        The config file. Relative paths in `options` are rewritten relative to its directory.

    Raises
    ------
    FileError
        If the file cannot be written.
    SettingError
        If a value has no TOML representation.
    """
    import tomli_w

    def make_relative(file_name: str) -> str:
        # A leading `{dir}` or `~` expands to an absolute path only if it stays at the start.
        if file_name.startswith(_INPUT_DIRECTORY) or _expand_home(file_name).is_absolute():
            return file_name
        return os.path.relpath(file_name, Path(path).parent.resolve())

    values = options.model_dump(exclude_defaults=True)
    values = _map_paths(values, make_relative, map_url=sources.redact_name)
    # TOML has no null, and omitting the key would restore a default that may not be None.
    if settings := values.get("settings"):
        values["settings"] = {
            name: "none" if value is None else value for name, value in settings.items()
        }
    try:
        content = tomli_w.dumps(values).encode()
    except (TypeError, UnicodeError) as error:
        raise SettingError(f"these options cannot be written as TOML: {error}") from None
    with write_atomically(Path(path)) as file:
        file.write(content)


def resolve_options(
    config: StrPath | RunOptions | None, overrides: Mapping[str, Any], *, for_batch: bool = False
) -> RunOptions:
    """Merge `overrides` into `config` and validate the result.

    Parameters
    ----------
    config
        A TOML file, `RunOptions`, or None for the defaults.
    overrides
        Values that replace those of `config`. Tables such as `zones` are merged key by key.
    for_batch
        Leave the output paths of a config file relative, for a batch to resolve per input.
    """
    error_prefix = ""
    if config is None:
        values = {}
    elif isinstance(config, RunOptions):
        values = {name: getattr(config, name) for name in config.model_fields_set}
    else:
        path = Path(config)
        values = _resolve_paths(_read_toml(path), path.parent, for_batch=for_batch)
        error_prefix = f"with {config}: "

    for name, value in overrides.items():
        if isinstance(value, Mapping) and isinstance(values.get(name), Mapping):
            value = {**values[name], **value}
        values[name] = value
    try:
        _reject_method_settings(values)
        return RunOptions.validate_options(values)
    except SettingError as error:
        raise SettingError(sources.redact_text(f"{error_prefix}{error}")) from None


def get_output_paths(options: RunOptions) -> dict[str, Path]:
    """Return the path of each requested output, keyed by option name."""
    return {name: path for name in OUTPUTS if (path := getattr(options, name)) is not None}


def _reject_method_settings(values: Mapping[str, Any]) -> None:
    """Reject a method setting at the top level, where a spelling suggestion would mislead."""
    for name in values:
        if name not in RunOptions.model_fields and any(
            name in method.Settings.model_fields for method in METHODS.values()
        ):
            raise SettingError(
                f"{name} is a setting of the method; put it under [settings] "
                f"(settings={{{name!r}: ...}} in Python)"
            )


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise make_read_error(f"the config {path}", error) from error
    except UnicodeError:
        raise SettingError(f"the config {path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise SettingError(f"the config {path} is not valid TOML: {error}") from None

    for table, entries in values.items():
        if not isinstance(entries, dict):
            continue
        if table == "settings":
            entries.update({name: None for name, value in entries.items() if value == "none"})
            continue
        # TOML assigns a key that is appended to a file to the last table, not to the top level.
        for name, value in entries.items():
            if name in RunOptions.model_fields and not _could_be_coordinates(value):
                raise SettingError(f"in {path}, {name} is under [{table}]; move it above any table")
    return values


def _could_be_coordinates(value: object) -> bool:
    """Return whether `value` could define a zone or line, whose name may equal an option's."""
    return isinstance(value, list) or "," in str(value)


def _expand_home(file_name: str) -> Path:
    """Expand `~`. `Path.expanduser` would raise `RuntimeError` for a name such as `~draft.mp4`."""
    return Path(os.path.expanduser(file_name))  # noqa: PTH111


def _resolve_paths(values: dict[str, Any], directory: Path, *, for_batch: bool) -> dict[str, Any]:
    def resolve_path(file_name: str) -> str:
        if file_name.startswith(_INPUT_DIRECTORY):
            return file_name
        return str(directory / _expand_home(file_name))

    if not for_batch:
        return _map_paths(values, resolve_path)
    # A batch requires relative output paths. `~` is expanded so that it is rejected as absolute.
    outputs = {name: value for name, value in values.items() if name in OUTPUTS}
    return _map_paths(values, resolve_path) | _map_paths(outputs, os.path.expanduser)


def _map_paths(
    values: dict[str, Any], map_path: Callable[[str], str], map_url: Callable[[str], str] = str
) -> dict[str, Any]:
    """Apply `map_path` to each path in `values`, and `map_url` to each URL or camera name."""

    def map_value(value: object, is_source: bool) -> object:
        if isinstance(value, list | tuple):
            return [map_value(item, is_source) for item in value]
        if not isinstance(value, str | Path):
            return value
        # A URL with leading whitespace must be recognized too, so that its password is redacted.
        is_url = is_source and sources.is_camera(str(value).lstrip())
        return (map_url if is_url else map_path)(str(value))

    return values | {
        name: map_value(values[name], name in _SOURCE_OPTIONS)
        for name in (*_SOURCE_OPTIONS, *_PATH_OPTIONS)
        if name in values
    }
