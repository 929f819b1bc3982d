"""Generate api.md from the public signatures and docstrings: python docs/write_api.py"""

import ast
import inspect
import re
from functools import cached_property
from importlib import import_module
from itertools import batched, pairwise
from pathlib import Path
from textwrap import dedent, indent
from typing import is_protocol

from annotationlib import Format
from pydantic import BaseModel

import figureground

PAGE_PATH = Path(__file__).with_name("api.md")
INTRODUCTION = """# API reference

This page lists the public API. Every other name is internal, and can change in any release.
`docs/write_api.py` generates the page from the docstrings. [The library](library.md) is the guide.
"""
PARAMETER_SECTIONS = {"Parameters", "Attributes", "Returns", "Yields", "Raises", "Warns"}
MAX_LINE_LENGTH = 100


def find_public_modules():
    """Return the package, and each module that has `__all__` and no underscore prefix."""
    root = Path(figureground.__file__).parent
    names = {
        ".".join(path.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__")
        for path in [*root.rglob("*.py"), *root.rglob("*.pyi")]
        if re.search(r"^__all__\b", path.read_text("utf-8"), re.M)
    }
    return [import_module(name) for name in sorted(names) if "._" not in name]


def format_link(name):
    return f"[`{name}`](#{name.replace('.', '').lower()})"


def format_code(code):
    return f"```python\n{code}\n```"


def format_list_item(label, description):
    """Indent `description` under `label`, so that its own lists and paragraphs stay nested."""
    text = indent(description.replace("``", "`"), "  ").strip()
    return f"- {label}: {text}" if text else f"- {label}"


def format_entries(section_body):
    """Convert the `name : type` entries of a NumPy-style section to a Markdown list."""
    for header, description in re.findall(r"^(\S.*)((?:\n+ .*)*)", section_body, re.M):
        names, _, type_name = header.partition(" : ")
        label = ", ".join(f"`{name}`" for name in names.split(", "))
        label += f" ({type_name})" if type_name else ""
        yield format_list_item(label, dedent(description))


def format_docstring(docstring):
    """Convert a NumPy-style docstring to Markdown blocks."""
    text = inspect.cleandoc(docstring or "").replace("``", "`")
    summary, *sections = re.split(r"^(\w[\w ]*)\n-{3,}\n", text, flags=re.M)
    yield summary.strip()
    for title, body in batched(sections, 2):
        yield f"**{title}**"
        if title in PARAMETER_SECTIONS:
            yield "\n".join(format_entries(body))
        else:
            yield format_code(body.strip()) if title == "Examples" else dedent(body).strip()


def abbreviate_default(parameter):
    """Replace a default with `...` if its `repr` is long or, like `<function ...>`, is not code."""
    text = repr(parameter.default)
    is_readable = parameter.default is parameter.empty or (len(text) <= 40 and "<" not in text)
    return parameter if is_readable else parameter.replace(default=...)


def format_signature(name, function):
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = [
        abbreviate_default(parameter)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    signature = signature.replace(parameters=parameters)
    if inspect.isclass(function):
        signature = signature.replace(return_annotation=signature.empty)
    text = signature.format(max_width=MAX_LINE_LENGTH - len(name), quote_annotation_strings=False)
    return format_code(name + text.replace("Ellipsis", "..."))


def format_options(options_class):
    rows = [
        f"| `{name}` | `{field.default!r}` | {field.description} |"
        for name, field in options_class.model_fields.items()
    ]
    return "\n".join(["| Option | Default | Meaning |", "|---|---|---|", *rows])


def find_members(cls, public_names):
    """Return the public members of `cls`, and of its bases that have no entry of their own."""
    members = {}
    for base in cls.__mro__:
        if base is cls or (base.__module__.startswith("figureground") and base not in public_names):
            members |= {key: value for key, value in vars(base).items() if key not in members}
    fields = inspect.get_annotations(cls, format=Format.STRING)
    return {key: value for key, value in members.items() if key[0] != "_" and key not in fields}


def format_class(name, cls, public_names):
    if issubclass(cls, BaseModel):
        yield from format_docstring(cls.__doc__)
        yield format_options(cls)
        return
    if issubclass(cls, BaseException) or is_protocol(cls):
        yield format_code(f"class {name}({', '.join(base.__name__ for base in cls.__bases__)})")
    else:
        yield format_signature(name, cls)
        for base in filter(public_names.__contains__, cls.__bases__):
            yield f"A subclass of {format_link(public_names[base])}."
    yield from format_docstring(cls.__doc__)
    members = find_members(cls, public_names)
    properties = [
        format_list_item(f"`{name}.{key}`", inspect.getdoc(member) or "")
        for key, member in members.items()
        if isinstance(member, property | cached_property)
    ]
    if properties:
        yield from ("**Properties**", "\n".join(properties))
    for key, member in members.items():
        if isinstance(member, classmethod | staticmethod) or inspect.isfunction(member):
            method = getattr(cls, key)
            yield f"#### `{name}.{key}`"
            yield format_signature(key if inspect.isfunction(member) else f"{name}.{key}", method)
            yield from format_docstring(inspect.getdoc(method))


def format_variable(name, module):
    """Format a constant or type alias. Its docstring is the string that follows its definition."""
    statements = ast.parse(inspect.getsource(module)).body
    for statement, successor in pairwise([*statements, None]):
        if isinstance(statement, ast.ImportFrom):
            if name in [alias.name for alias in statement.names]:
                yield from format_variable(name, import_module(statement.module))
        elif re.match(rf"(type )?{name}( =|:)", code := ast.unparse(statement).replace("'", '"')):
            is_short = len(code) <= MAX_LINE_LENGTH
            yield format_code(code if is_short else code.partition(" = ")[0] + " = ...")
            if isinstance(successor, ast.Expr):
                yield from format_docstring(successor.value.value)


def format_module(module, public_names):
    yield f"## `{module.__name__}`"
    yield from format_docstring(module.__doc__)
    for name in module.__all__:
        value, qualified_name = getattr(module, name), f"{module.__name__}.{name}"
        if inspect.ismodule(value):
            continue
        yield f"### `{qualified_name}`"
        if not (inspect.isclass(value) or inspect.isfunction(value)):
            yield from format_variable(name, module)
        elif public_names[value] != qualified_name:
            yield f"The same as {format_link(public_names[value])}."
        elif inspect.isclass(value):
            yield from format_class(name, value, public_names)
        else:
            yield format_signature(name, value)
            yield from format_docstring(value.__doc__)


def format_page():
    modules = find_public_modules()
    public_names = {}
    for module in modules:
        for name in module.__all__:
            if inspect.isclass(value := getattr(module, name)) or inspect.isfunction(value):
                public_names.setdefault(value, f"{module.__name__}.{name}")
    rows = [
        f"| {format_link(module.__name__)} | {', '.join(f'`{name}`' for name in module.__all__)} |"
        for module in modules
    ]
    blocks = [INTRODUCTION.strip(), "\n".join(["| Module | Names |", "|---|---|", *rows])]
    for module in modules:
        blocks += filter(None, format_module(module, public_names))
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE_PATH.write_text(format_page(), "utf-8")
