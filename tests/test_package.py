"""The top-level package: its lazy exports, its optional dependencies and its structure."""

import ast
import re
import subprocess
import sys
import tomllib
from collections import defaultdict
from graphlib import TopologicalSorter
from importlib.metadata import version
from pathlib import Path

import grimp
import pytest

import figureground as fg
from figureground.errors import (
    PACKAGES_WITHOUT_PYTHON_3_15_WHEELS,
    MissingExtraError,
    require_extra,
)

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]


def run_python(code):
    """Run `code` in a new process, where no other test has imported any module."""
    return subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_version_and_errors_need_no_other_import():
    code = "import figureground as fg; print(fg.errors.InputError.__name__, fg.__version__)"
    assert run_python(code) == ["InputError", version("figureground")]


def test_importing_the_cli_loads_neither_numpy_nor_numba():
    loaded_modules = run_python("import sys, figureground._cli; print(*sys.modules)")
    assert not {"numpy", "numba"} & set(loaded_modules)


def test_every_export_resolves_and_other_names_do_not():
    assert "Subtractor" in fg.__all__
    assert all(getattr(fg, name) for name in fg.__all__)
    assert not hasattr(fg, "absent")


def get_missing_extra_message(extra, python_version, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "version_info", python_version)
        with pytest.raises(MissingExtraError) as error_info, require_extra(extra, "a feature"):
            raise ModuleNotFoundError("No module named 'dependency'")
    return str(error_info.value)


# `cuda12` has the same packages as `cuda`, and no feature asks for it by name.
@pytest.mark.parametrize("extra", sorted(PROJECT["optional-dependencies"].keys() - {"cuda12"}))
def test_missing_extra_error_mentions_python_3_15_only_if_unavailable(extra, monkeypatch):
    requirements = PROJECT["optional-dependencies"][extra]
    is_unavailable = any("python_version < '3.15'" in requirement for requirement in requirements)
    assert is_unavailable == (extra in PACKAGES_WITHOUT_PYTHON_3_15_WHEELS)

    old_message = get_missing_extra_message(extra, (3, 14, 0), monkeypatch)
    new_message = get_missing_extra_message(extra, (3, 15, 0), monkeypatch)
    assert f'pip install ".[{extra}]"' in old_message
    assert f'pip install ".[{extra}]"' in new_message
    assert "Python 3" not in old_message
    assert bool(re.search(r"Python 3\.15.*Python 3\.14", new_message)) == is_unavailable


def test_class_names_are_unique():
    package_directory = Path(fg.__file__).parent
    locations = defaultdict(list)
    for path in package_directory.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ClassDef):
                # A leading underscore does not make a name easier to tell apart in a search.
                locations[node.name.lstrip("_")].append(str(path.relative_to(package_directory)))
    assert {name: paths for name, paths in locations.items() if len(paths) > 1} == {}


def test_modules_form_no_import_cycle():
    # The `acyclic_siblings` contract of `make lint` misses cycles through a package's `__init__`.
    graph = grimp.build_graph("figureground", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    TopologicalSorter(imports).prepare()
