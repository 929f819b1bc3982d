"""The base class of settings and options, and the formatting of their validation errors."""

import difflib
from collections.abc import Iterable, Mapping
from numbers import Number
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from figureground.errors import SettingError

MAX_THREADS = 1024


def define_setting(default: object, description: str, **constraints: Any) -> Any:
    """Return a Pydantic field. `description` is the help text that users see."""
    return Field(default, description=description, **constraints)


def parse_setting_pairs(pairs: Iterable[tuple[str, str]]) -> dict[str, str | None]:
    """Convert (name, value) strings from the command line to a dict of settings.

    "none" becomes None, and other values stay strings for Pydantic to convert. If a name is
    repeated, its last value is used.
    """
    return {
        name.strip().replace("-", "_"): None if value.lower() == "none" else value
        for name, value in pairs
    }


def is_scalar(value: object) -> bool:
    return isinstance(value, str | bytes | Number)


class BaseOptions(BaseModel):
    """An immutable set of options that rejects unknown names and non-finite numbers."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True
    )

    @classmethod
    def validate_options(cls, values: Mapping[str, object]) -> Self:
        """Validate `values`, and return them as an instance.

        Parameters
        ----------
        values
            Option values by name. Missing options get their defaults.

        Raises
        ------
        SettingError
            If a name is unknown or a value is invalid. The message lists all such options.
        """
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise SettingError("; ".join(map(cls._format_error, error.errors()))) from None

    @classmethod
    def _format_error(cls, details: Mapping[str, Any]) -> str:
        message = str(details["msg"]).removeprefix("Value error, ").removeprefix("Input ")
        if not details["loc"]:
            return message
        name, value = str(details["loc"][0]), details["input"]
        if details["type"] == "extra_forbidden":
            known_names = cls.model_fields
            matches = difflib.get_close_matches(name, known_names, n=1)
            hint = f"did you mean {matches[0]}?" if matches else "try " + ", ".join(known_names)
            return f"there is no setting {name!r}; {hint}"
        return f"{name} {message}" + (f", not {value!r}" if is_scalar(value) else "")
