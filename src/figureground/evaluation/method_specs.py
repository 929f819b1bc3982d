"""Parsing of the `methods` argument of `evaluate` into labeled method adapters."""

import os
import re
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

from figureground._config.base import parse_setting_pairs
from figureground._methods import DEFAULT_METHOD, METHODS
from figureground._subtractor import Subtractor
from figureground.errors import SettingError
from figureground.evaluation.method_adapters import (
    OPENCV_FACTORY_NAMES,
    BuiltinMethod,
    FactoryMethod,
    MethodAdapter,
    OpenCVMethod,
    PrecomputedMasks,
    SubtractorFactory,
)

type MethodSpec = str | Subtractor | os.PathLike[str] | SubtractorFactory
type MethodSpecs = MethodSpec | Iterable[MethodSpec] | Mapping[str, MethodSpec]


def parse_method_specs(
    specs: MethodSpecs | None, shared_settings: Mapping[str, object]
) -> dict[str, MethodAdapter]:
    """Return the adapters by label. `shared_settings` are defaults for the built-in methods."""
    if isinstance(specs, str) or not isinstance(specs, Iterable):
        specs = [DEFAULT_METHOD if specs is None else specs]
    labeled_specs = specs.items() if isinstance(specs, Mapping) else map(_assign_label, specs)
    adapters: dict[str, MethodAdapter] = {}
    for label, spec in labeled_specs:
        if label in adapters:
            raise SettingError(f"two methods have the label {label!r}; give each a unique label")
        adapters[label] = _make_adapter(spec, label, shared_settings)
    if not adapters:
        raise SettingError("there is no method to score")
    has_builtin = any(isinstance(adapter, BuiltinMethod) for adapter in adapters.values())
    if shared_settings and not has_builtin:
        raise SettingError("shared settings apply only to built-in methods, and none is given")
    return adapters


def _assign_label(spec: MethodSpec) -> tuple[str, MethodSpec]:
    """Return the label of `spec`, and `spec` without any "LABEL=" prefix."""
    if isinstance(spec, Subtractor):
        return _format_label(spec.method, spec.settings.model_dump(exclude_defaults=True)), spec
    if isinstance(spec, str):
        match = re.fullmatch(r"([^:=]+)=(.+)", spec)
        return (match[1], match[2]) if match else (spec, spec)
    if isinstance(spec, os.PathLike):
        return f"masks:{os.fspath(spec)}", spec
    if isinstance(spec, partial):
        return _format_label(_get_callable_name(spec.func), spec.keywords), spec
    return _get_callable_name(spec), spec


def _get_callable_name(factory: object) -> str:
    return getattr(factory, "__name__", type(factory).__name__)


def _format_label(name: str, settings: Mapping[str, object]) -> str:
    assignments = ",".join(f"{setting}={value}" for setting, value in settings.items())
    return f"{name}:{assignments}" if assignments else name


def _make_adapter(
    spec: MethodSpec, label: str, shared_settings: Mapping[str, object]
) -> MethodAdapter:
    if isinstance(spec, Subtractor):
        overrides = {name: getattr(spec.settings, name) for name in spec.settings.model_fields_set}
        return BuiltinMethod(Subtractor(spec.method, **{**shared_settings, **overrides}))
    if isinstance(spec, os.PathLike):
        return PrecomputedMasks(Path(spec))
    if not isinstance(spec, str):
        return _make_factory_adapter(spec, label)
    method, _, argument = spec.partition(":")
    if method == "masks" and argument:
        return PrecomputedMasks(Path(argument).expanduser())
    if method in OPENCV_FACTORY_NAMES:
        return OpenCVMethod(method, _parse_settings(argument))
    if method in METHODS:
        return BuiltinMethod(Subtractor(method, **{**shared_settings, **_parse_settings(argument)}))
    known_names = ", ".join([*METHODS, *OPENCV_FACTORY_NAMES])
    raise SettingError(f"there is no method {method!r}; choose from {known_names}, or masks:DIR")


def _make_factory_adapter(factory: SubtractorFactory, label: str) -> FactoryMethod:
    # This test comes first, because an instance with `apply` may also be callable.
    if hasattr(factory, "apply") and not isinstance(factory, type):
        raise SettingError(
            f"method {label!r} is an instance of {type(factory).__name__}, but each sequence needs "
            "a new background model; pass a factory, such as the class or "
            "cv2.createBackgroundSubtractorMOG2 without parentheses, or a lambda that calls it"
        )
    if not callable(factory):
        raise SettingError(
            "a method is a name, a Subtractor, a factory of objects with apply(), or a path of "
            f"masks, not {factory!r}"
        )
    return FactoryMethod(factory, label)


def _parse_settings(text: str) -> dict[str, str | None]:
    # Split only before "name=", because a value may contain commas, as in levels=0,4095.
    assignments = re.split(r",(?=\s*\w+=)", text) if text else []
    return parse_setting_pairs(map(_split_assignment, assignments))


def _split_assignment(assignment: str) -> tuple[str, str]:
    name, separator, value = assignment.partition("=")
    if not separator:
        raise SettingError(f"write a method's settings as name=value, not {assignment!r}")
    return name, value
