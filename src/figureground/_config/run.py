"""The options of a run, which define the keywords of `fg.run`, the CLI flags and the TOML keys."""

import re
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from figureground._config.base import BaseOptions, define_setting
from figureground._config.source import InputOptions, PathPatterns, normalize_input
from figureground._config.tracking import MonitorOptions


class ModelOptions(BaseOptions):
    """The options that select and initialize the subtractor."""

    method: str | None = define_setting(
        None, "The background subtraction method. `figureground methods` lists them."
    )
    settings: dict[str, Any] = define_setting(
        {}, "Change a setting of the method. `figureground methods NAME` lists them."
    )
    roi: Path | None = define_setting(
        None, "An image of the region of interest. Black pixels are never foreground."
    )
    two_pass: bool = define_setting(
        False, "Learn the background from the whole recording in a first pass, then process it."
    )
    load_model: Path | None = define_setting(
        None, "Continue from a saved model, with its settings."
    )

    @model_validator(mode="after")
    def _check_model_options(self) -> Self:
        if "method" in self.settings:
            raise ValueError("the method is not a setting; use --method (method= in Python)")
        if self.two_pass and self.load_model is not None:
            raise ValueError("two_pass and load_model each give the background; choose one")
        return self

    @field_validator("settings", mode="before")
    @classmethod
    def _replace_none(cls, value: object) -> object:
        return {} if value is None else value


class OutputOptions(BaseOptions):
    """The options that select the output files."""

    masks: Path | None = define_setting(None, "Write masks to a directory, or to a lossless .mkv.")
    overlay: Path | None = define_setting(
        None, "Write an .mp4 annotated with masks, boxes, track IDs and zones."
    )
    background: Path | None = define_setting(None, "Write the learned background as an image.")
    objects: Path | None = define_setting(
        None, "Write one row per object and frame to a .csv or .jsonl."
    )
    mot: Path | None = define_setting(None, "Write tracks in MOTChallenge's text format.")
    events: Path | None = define_setting(None, "Write events to a .csv or .jsonl.")
    counts: Path | None = define_setting(
        None, "Write crossings, occupancy and dwell times to a .csv or .jsonl."
    )
    clips: Path | None = define_setting(
        None, "Write a video and a thumbnail of each event to a directory."
    )
    padding: float = define_setting(
        1.0, "Seconds of video that a clip includes before and after its event.", ge=0, le=30
    )
    save_model: Path | None = define_setting(None, "Write the learned model to an .npz at the end.")
    checkpoint_every: float = define_setting(
        60.0, "Seconds between saves of the model from a live source.", gt=0
    )
    force: bool = define_setting(False, "Overwrite existing outputs. Inputs are never overwritten.")


# Pydantic lists the fields of the last base first.
class RunOptions(MonitorOptions, OutputOptions, ModelOptions, InputOptions):
    """All options of a run: input, model, outputs and tracking.

    The fields are the keywords of `figureground.run` and the keys of a config file. Instances are
    immutable.
    """

    # Excluded from the repr, because a URL may contain a password.
    input: PathPatterns | None = Field(
        None,
        repr=False,
        description="A video, a directory of images, a glob, a bag, a URL or a camera; or "
        "several files that form one recording.",
    )

    @field_validator("input", mode="before")
    @classmethod
    def _normalize_input(cls, value: object) -> object:
        patterns = normalize_input(value)
        return patterns[0] if isinstance(patterns, tuple) and len(patterns) == 1 else patterns

    @field_validator("start", "end", mode="before")
    @classmethod
    def _parse_clock_time(cls, value: object) -> object:
        """Convert a time such as 1:30 or 02:01:30.5, as a string or a TOML time, to seconds."""
        match = re.fullmatch(r"(?:(\d+):)?(\d+):([0-5]\d(?:\.\d+)?)", str(value))
        if match is None:
            return value
        hours, minutes, seconds = map(float, match.groups("0"))
        return 3600 * hours + 60 * minutes + seconds

    @model_validator(mode="after")
    def _check_counts(self) -> Self:
        if self.counts is not None and not (self.zones or self.lines):
            raise ValueError("counts needs something to count: give a line or a zone")
        return self

    @property
    def threads(self) -> int | None:
        """The method's `threads` setting, which also limits decoders and encoders."""
        return self.settings.get("threads")

    @property
    def source_options(self) -> dict[str, Any]:
        """The keyword arguments for `figureground.open`."""
        return {name: getattr(self, name) for name in InputOptions.model_fields}
