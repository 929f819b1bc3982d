"""The options that commands share, including one generated flag per field of `RunOptions`."""

import inspect
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic.fields import FieldInfo
from typer import Argument, Option

from figureground._config.base import parse_setting_pairs
from figureground._config.run import OutputOptions, RunOptions
from figureground.errors import SettingError

type CommandFunction = Callable[..., None]

# These are plain aliases, because Typer reads the annotations and does not unwrap `type` aliases.
InputsArgument = Annotated[
    list[str] | None,
    Argument(metavar="INPUT", help=RunOptions.model_fields["input"].description),
]
SettingsOption = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="NAME=VALUE",
        help="Change a setting; may be repeated. `figureground methods NAME` lists them.",
    ),
]
ForceOption = Annotated[bool, Option("--force", help="Replace existing results.")]
ConfigOption = Annotated[
    Path | None,
    Option(
        "--config", metavar="FILE", help="A TOML file with any of these options. Flags override it."
    ),
]

# The flag and metavar of each mapping field. Such a flag is repeated, once per entry.
_MAPPING_FLAGS = {
    "settings": ("--set", "NAME=VALUE"),
    "zones": ("--zone", "NAME=X,Y,X,Y,X,Y..."),
    "ignore": ("--ignore", "NAME=X,Y,X,Y,X,Y..."),
    "lines": ("--line", "NAME=X,Y,X,Y"),
}
_FIELDS_BY_METAVAR = {
    "PATH": ("depth", "right", "calibration"),
    "NAME": ("method", "color_topic", "depth_topic"),
    "TIME": ("start", "end", "started_at"),
    "SECONDS": ("padding", "checkpoint_every", "max_missing", "min_duration", "min_gap"),
    "POINT": ("anchor",),
}


def add_run_flags(
    *, exclude: Collection[str] = (), output_help_suffix: str = ""
) -> Callable[[CommandFunction], CommandFunction]:
    """Return a decorator that adds a flag for each field of `RunOptions` not in `exclude`.

    The command's `**flags` receives only the flags that were given. Their values stay strings, so
    that `RunOptions` validates flags, config files and keyword arguments alike.
    `output_help_suffix` is appended to the help of each flag in `OutputOptions`.
    """
    fields = {
        name: field
        for name, field in RunOptions.model_fields.items()
        if name != "input" and name not in exclude
    }

    def decorate_command(command: CommandFunction) -> CommandFunction:
        def call_with_flags(**arguments: Any) -> None:
            values = {name: arguments.pop(name) for name in fields}
            flags = {
                name: _parse_flag(name, value)
                for name, value in values.items()
                if value is not None
            }
            command(**arguments, **flags)

        signature = inspect.signature(command)
        parameters = [
            parameter
            for parameter in signature.parameters.values()
            if parameter.kind != parameter.VAR_KEYWORD
        ]
        for name, field in fields.items():
            help_suffix = output_help_suffix if name in OutputOptions.model_fields else ""
            parameters.append(_make_parameter(name, field, help_suffix))
        call_with_flags.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        call_with_flags.__annotations__ = {
            parameter.name: parameter.annotation for parameter in parameters
        }
        call_with_flags.__name__, call_with_flags.__doc__ = command.__name__, command.__doc__
        return call_with_flags

    return decorate_command


def require_input(
    command_name: str, inputs: list[str] | None, config: Path | None, flags: Mapping[str, Any]
) -> None:
    if not inputs and config is None and "depth" not in flags:
        raise SettingError(
            f"give an INPUT, --depth, or both; see figureground {command_name} --help"
        )


def parse_settings(assignments: list[str] | None) -> dict[str, str | None]:
    flag, metavar = _MAPPING_FLAGS["settings"]
    return parse_setting_pairs(_split_assignment(text, flag, metavar) for text in assignments or ())


def _make_parameter(name: str, field: FieldInfo, help_suffix: str) -> inspect.Parameter:
    flag, help_text = name.replace("_", "-"), f"{field.description} {help_suffix}".strip()
    annotation: object
    if name in _MAPPING_FLAGS:
        flag, metavar = _MAPPING_FLAGS[name]
        option = Option(flag, metavar=metavar, help=f"{help_text} May be repeated.")
        annotation = Annotated[list[str] | None, option]
    elif field.annotation is bool:
        option = Option(f"--{flag}/--no-{flag}", help=help_text, show_default=False)
        annotation = Annotated[bool | None, option]
    else:
        default_text = "" if field.default is None else f"  [default: {field.default}]"
        metavar = _get_metavar(name, field)
        option = Option(f"--{flag}", metavar=metavar, help=help_text + default_text)
        annotation = Annotated[str | None, option]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _get_metavar(name: str, field: FieldInfo) -> str:
    for metavar, field_names in _FIELDS_BY_METAVAR.items():
        if name in field_names:
            return metavar
    return "PATH" if field.annotation == Path | None else "NUMBER"


def _parse_flag(name: str, value: Any) -> object:
    if name == "settings":
        return parse_settings(value)
    return _parse_assignments(value, *_MAPPING_FLAGS[name]) if name in _MAPPING_FLAGS else value


def _parse_assignments(assignments: list[str], flag: str, metavar: str) -> dict[str, str]:
    """Parse NAME=VALUE strings. A duplicate name is an error, as it would replace the first."""
    values: dict[str, str] = {}
    for assignment in assignments:
        name, value = _split_assignment(assignment, flag, metavar)
        if name in values:
            raise SettingError(f"{flag} names {name!r} twice")
        values[name] = value
    return values


def _split_assignment(assignment: str, flag: str, metavar: str) -> tuple[str, str]:
    # Split at the last "=", because a name may contain one and a value never does.
    name, _, value = (part.strip() for part in assignment.rpartition("="))
    if not name:
        raise SettingError(f"{flag} takes {metavar}, not {assignment!r}")
    return name, value
