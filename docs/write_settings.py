"""Generate settings.md from the definitions of the settings: python docs/write_settings.py"""

from pathlib import Path

from figureground._config.method import DepthSettings, Settings
from figureground._methods import METHODS

PAGE_PATH = Path(__file__).with_name("settings.md")
INTRODUCTION = """# Settings

Pass any of these to `fg.Subtractor` or `configure`, or as `--set NAME=VALUE`. Areas are fractions
of the frame. `figureground methods NAME` prints the same list, and `docs/write_settings.py`
generates this page.
"""
CONSTRAINT_SYMBOLS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}


def format_row(name, field):
    limits = [
        f"{symbol} {getattr(constraint, attribute):g}"
        for constraint in field.metadata
        for attribute, symbol in CONSTRAINT_SYMBOLS.items()
        if hasattr(constraint, attribute)
    ]
    default = f"{field.default:g}" if isinstance(field.default, float) else repr(field.default)
    return f"| `{name}` | `{default}` | {', '.join(limits)} | {field.description} |"


def format_rows(settings_class):
    return [format_row(name, field) for name, field in settings_class.model_fields.items()]


def format_section(title, settings_class, base_classes=(), summary=None):
    """Return a table of the settings that `base_classes` lack or define differently."""
    inherited_rows = {row for base_class in base_classes for row in format_rows(base_class)}
    rows = [row for row in format_rows(settings_class) if row not in inherited_rows]
    header = ["| Setting | Default | Range | Meaning |", "|---|---|---|---|"]
    table = [*header, *rows, ""] if rows else []
    return "\n".join([f"## {title}", "", *([summary, ""] if summary else []), *table])


def format_page():
    sections = [
        format_section("Every method", Settings),
        format_section("Methods that take depth", DepthSettings, [Settings]),
    ]
    for name, method in METHODS.items():
        base_names = [key for key, base in METHODS.items() if base in method.__mro__[1:]]
        base_classes = [DepthSettings, *(METHODS[key].Settings for key in base_names)]
        summary = method.summary + "".join(
            f" It inherits the settings of [`{key}`](#{key})." for key in base_names
        )
        sections.append(format_section(f"`{name}`", method.Settings, base_classes, summary))
    return "\n".join([INTRODUCTION, *sections])


if __name__ == "__main__":
    PAGE_PATH.write_text(format_page(), "utf-8")
