"""Event records in the manifest, and manifests that store events as lines of CSV."""

import json
from pathlib import Path

import pytest
from helpers.synthetic_media import read_table

import figureground as fg
from figureground.outputs.table_schemas import EventTableWriter
from figureground.outputs.table_writer import format_csv
from figureground.runs.batch.manifest import MANIFEST_FILENAME, Manifest, read_event_records

pytestmark = pytest.mark.filterwarnings("error")

MANIFEST_PATH = Path("out/a", MANIFEST_FILENAME)
FULL_FRAME = "0,0,64,0,64,48,0,48"
OPTIONS = {
    "zones": dict.fromkeys(["=1+1", 'a, "b"', "c|d;-e", "廊下"], FULL_FRAME),
    "started_at": "2026-03-01T22:00:00+01:00",
}


def edit_manifest(**changes):
    MANIFEST_PATH.write_text(json.dumps(json.loads(MANIFEST_PATH.read_text()) | changes))


@pytest.mark.parametrize("events", ["events.csv", "events.jsonl"])
def test_manifest_stores_events_as_typed_records(workspace, executed_tasks, events):
    fg.batch(workspace.write_video("a.mp4"), "out", events=events, zones={"hall": FULL_FRAME})
    fg.run("a.mp4", events="expected.jsonl", zones={"hall": FULL_FRAME})
    expected = json.loads(Path("expected.jsonl").read_text())
    assert json.loads(MANIFEST_PATH.read_text())["events"] == [expected]


@pytest.mark.parametrize("events", ["events.csv", "events.jsonl"])
def test_combined_table_escapes_zone_names_as_run_does(workspace, executed_tasks, events):
    fg.batch(workspace.write_video("a.mp4"), "out", events=events, **OPTIONS)
    fg.run("a.mp4", events="expected.csv", **OPTIONS)
    (expected,) = read_table("expected.csv")
    assert expected["zones"].startswith("'=1+1|") and expected["clock"]
    assert read_table("out/events.csv") == [{"input": "a.mp4", "folder": "a", **expected}]


@pytest.mark.parametrize(
    "row",
    [
        (1, "motion", -0.5, 2.0, 2.5, 0, 75, None, 0, [], []),
        (2, "motion", 0, 0.0001, 1e16, 3, 4, "2026-03-01T22:00:00.000", 2, [1, 12], ["-1", "007"]),
    ],
)
def test_csv_rows_survive_a_round_trip(tmp_path, row):
    (tmp_path / "events.csv").write_text(format_csv([EventTableWriter.columns, row]))
    (record,) = read_event_records(tmp_path / "events.csv")
    assert format_csv([list(record.values())]) == format_csv([row])


def test_manifest_with_csv_lines_is_skipped_and_gives_same_tables(workspace, executed_tasks):
    fg.batch(workspace.write_video("a.mp4"), "out", **OPTIONS)
    tables = [Path("out/events.csv"), Path("out/summary.csv")]
    expected = [table.read_bytes() for table in tables]
    edit_manifest(events=Path("out/a/events.csv").read_text("utf-8").splitlines(True)[1:])
    summary = fg.batch("a.mp4", "out", **OPTIONS)
    assert (summary.skipped, summary.events, executed_tasks) == (1, 1, ["a"])
    assert [table.read_bytes() for table in tables] == expected


@pytest.mark.parametrize("events", [["1,motion\n"], ["x" + ",x" * 10], None])
def test_manifest_with_malformed_events_is_invalid(workspace, executed_tasks, events):
    fg.batch(workspace.write_video("a.mp4", 2), "out")
    edit_manifest(events=events)
    assert Manifest.read_from(MANIFEST_PATH.parent) is None
