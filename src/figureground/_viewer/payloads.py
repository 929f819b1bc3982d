"""The JSON payloads that describe the session to the page.

They are built without `Session.lock`, so they never wait for the frame in progress.
"""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, TypeAdapter
from pydantic.fields import FieldInfo

from figureground._config.method import DepthSettings, Settings
from figureground._config.tracking import MonitorOptions
from figureground._methods import METHODS
from figureground._viewer.player import Player
from figureground._viewer.session import ConfigFile, Session
from figureground.sources import Source, redact_text

SHAPE_KINDS = ("zones", "ignore", "lines")
# Shapes are drawn. The others configure input or output, which is fixed before the page opens.
OPTIONS_WITHOUT_CONTROL = {
    *SHAPE_KINDS,
    *("roi", "channels", "depth_unit", "device", "started_at", "scale"),
}
STALL_TIMEOUT_SECONDS = 2.0
"""The time without a frame after which the status is `stalled`."""


class ControlDefinition(NamedTuple):
    """Describes the page's input element for one setting, derived from its Pydantic field."""

    name: str
    scope: Literal["method", "setting", "monitor"]
    group: str
    description: str
    schema: dict[str, Any]
    """JSON Schema of a value that is not None: its type, and its limits or choices."""
    optional: bool
    default: Any
    value: Any
    resets_model: bool
    """Whether changing the value discards the learned background."""


def build_setup_payload(session: Session, source: Source) -> dict[str, Any]:
    """Describe the state that changes only with `session.revision`."""
    revision, options = session.revision, session.options
    height, width = session.snapshot.mask.shape
    return {
        "revision": revision,
        "source": {"name": source.name, "live": source.live, "width": width, "height": height},
        "controls": [control._asdict() for control in list_controls(session)],
        "shapes": [
            {"kind": kind, "name": name, "points": points}
            for kind in SHAPE_KINDS
            for name, points in getattr(options, kind).items()
        ],
    }


def build_status_payload(
    session: Session, player: Player, config_file: ConfigFile
) -> dict[str, Any]:
    """Describe the state that changes from frame to frame."""
    source, snapshot, timeline = player.source, session.snapshot, session.timeline
    is_playing = player.state == "playing"
    return {
        "revision": session.revision,
        "unsaved": config_file.has_unsaved_changes(session.options),
        "state": player.state,
        "stalled": is_playing and timeline.idle_seconds > STALL_TIMEOUT_SECONDS,
        "error_message": player.error_message,
        "read_errors": [redact_text(message) for message in source.losses],
        "speed": player.speed,
        "frame": snapshot.frame.index + 1,
        "time": snapshot.time,
        "has_depth": snapshot.frame.depth is not None,
        "fps": round(timeline.fps, 1) if is_playing else None,
        "dropped": source.dropped,
        "timeline": timeline.to_payload(),
        "counts": [
            {"name": name, "in": totals.went_in, "out": totals.went_out}
            for name, totals in session.monitor.totals.items()
        ],
    }


def list_controls(session: Session) -> list[ControlDefinition]:
    """List the controls in page order: the method, its settings, and the monitor's options."""
    subtractor = session.subtractor
    method, settings = subtractor.method, subtractor.settings
    method_control = ControlDefinition(
        name="method",
        scope="method",
        group=method,
        description=METHODS[method].summary,
        schema={"type": "string", "enum": list(METHODS)},
        optional=False,
        default=method,
        value=method,
        resets_model=True,
    )
    group_order = [method, "Depth", "General"]
    setting_controls = _iter_controls(settings, type(settings), "setting", method)
    return [
        method_control,
        *sorted(setting_controls, key=lambda control: group_order.index(control.group)),
        *_iter_controls(session.options, MonitorOptions, "monitor", "Tracks and events"),
    ]


def _iter_controls(
    values: BaseModel,
    model_class: type[BaseModel],
    scope: Literal["setting", "monitor"],
    default_group: str,
) -> Iterator[ControlDefinition]:
    for name, field in model_class.model_fields.items():
        if name not in OPTIONS_WITHOUT_CONTROL:
            schema, is_optional = _get_field_schema(field)
            yield ControlDefinition(
                name=name,
                scope=scope,
                group=_get_common_group(name) or default_group,
                description=field.description or "",
                schema=schema,
                optional=is_optional,
                default=field.default,
                value=getattr(values, name),
                resets_model=name in getattr(model_class, "REQUIRES_RESET", ()),
            )


def _get_common_group(name: str) -> str | None:
    """Return the group of a setting that several methods have in common, or else None."""
    if name in Settings.model_fields:
        return "General"
    return "Depth" if name in DepthSettings.model_fields else None


def _get_field_schema(field: FieldInfo) -> tuple[dict[str, Any], bool]:
    """Return the JSON Schema of a value that is not None, and whether None is allowed too."""
    schema = TypeAdapter(field.rebuild_annotation()).json_schema()
    alternatives = schema.pop("anyOf", [{}])
    return alternatives[0] | schema, {"type": "null"} in alternatives
