"""The documentation's examples run, its generated pages are current, and its links resolve."""

import re
import runpy
from pathlib import Path

import pytest
from helpers.synthetic_media import write_video
from helpers.synthetic_room import add_foreground, make_walker_mask

ROOT = Path(__file__).parents[1]
MANUAL_PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ALL_PAGES = [*MANUAL_PAGES, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"]


@pytest.mark.parametrize("page", ["README.md", "docs/library.md"])
def test_example_detects_a_walking_person(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frames = [
        add_foreground(make_walker_mask(index / 10, entry_time=1)).astype("uint8")
        for index in range(25)
    ]
    write_video(tmp_path / "hall.mp4", frames, fps=10)
    (code,) = re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.M | re.S)
    exec(code, namespace := {})
    assert (namespace["mask"][make_walker_mask(2.4, entry_time=1)] == 255).mean() > 0.9


@pytest.mark.parametrize("script_name", ["write_api.py", "write_settings.py"])
def test_generated_page_is_up_to_date(script_name):
    script = runpy.run_path(ROOT / "docs" / script_name)
    is_up_to_date = script["PAGE_PATH"].read_text("utf-8") == script["format_page"]()
    assert is_up_to_date, f"run: python docs/{script_name}"


def find_qualified_names(text):
    """Return the dotted names under `fg` or `figureground` that `text` uses or imports."""
    paths = re.findall(r"(?<![\w./-])(?:fg|figureground)((?:\.\w+)+)", text)
    for module, names in re.findall(r"^from figureground([\w.]*) import (.*)", text, re.M):
        paths += [f"{module}.{name}" for name in names.split(", ")]
    return {f"figureground{path}" for path in paths} - {"figureground.toml"}


def read_documented_names():
    """Return the qualified name of each module, export, method and property in api.md."""
    names, owner = set(), None
    text = (ROOT / "docs" / "api.md").read_text("utf-8")
    for marker, name in re.findall(r"^(#+|-) `([\w.]+)`", text, re.M):
        if marker in ("##", "###"):
            names.add(owner := name)
        elif "." in name:
            names.add(f"{owner}.{name.rpartition('.')[2]}")
    return names


def test_qualified_names_are_found_in_prose_and_imports():
    text = "Call `fg.Subtractor.load`, or fg.open.\nfrom figureground.runs import run, _hidden"
    expected = {"Subtractor.load", "open", "runs", "runs.run", "runs._hidden"}
    assert find_qualified_names(text) == {f"figureground.{name}" for name in expected}


@pytest.mark.parametrize("page", MANUAL_PAGES, ids=lambda page: page.name)
def test_names_in_manual_are_in_api_reference(page):
    assert find_qualified_names(page.read_text("utf-8")) - read_documented_names() == set()


@pytest.mark.parametrize("page", ALL_PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
