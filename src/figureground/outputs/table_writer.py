"""Unbuffered writing of rows as CSV or JSON Lines."""

import csv
import io
import json
import re
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, override

from figureground.errors import SettingError
from figureground.frame import Frame, Mask
from figureground.outputs.base import Sink, wrap_write_errors
from figureground.tracking import Findings

type Cell = str | float | list[str] | list[int] | None
type Row = Sequence[Cell]

JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
# A spreadsheet evaluates a cell that starts with -, =, + or @ as a formula. In many locales, a
# semicolon also starts a cell.
FORMULA_START_PATTERN = re.compile(r"""(^|;)(?=[\s"]*[-=+@－＝＋＠])""")
_TEXT_TYPES = frozenset({str, list})
_encode_json = json.JSONEncoder(ensure_ascii=False).encode


def format_csv(rows: Iterable[Row]) -> str:
    """Return `rows` as CSV. Lists are joined with "|", and formulas get a leading apostrophe."""
    return _format_unescaped_csv(
        [_escape_cell(cell) if type(cell) in _TEXT_TYPES else cell for cell in row] for row in rows
    )


def _format_unescaped_csv(rows: Iterable[Row]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(rows)
    return buffer.getvalue()


def _escape_cell(cell: Any) -> str:
    text = cell if isinstance(cell, str) else "|".join(map(str, cell))
    return text if text.isalpha() else FORMULA_START_PATTERN.sub(r"\1'", text)


def format_json_lines(columns: Sequence[str], rows: Iterable[Row]) -> str:
    """Return `rows` as one JSON object per line, with `columns` as the keys."""
    records = (dict(zip(columns, row, strict=True)) for row in rows)
    return "".join(_encode_json(record) + "\n" for record in records)


class TableWriter(Sink):
    """A sink that converts each frame's `Findings` to rows of CSV or JSON Lines.

    A subclass defines `columns` and `make_rows`. The rows of a frame go out in one write, so that a
    killed process or a full disk leaves only complete rows.

    Parameters
    ----------
    path
        The suffix selects the format.

    Attributes
    ----------
    columns : tuple of str
        The column names.
    suffixes : tuple of str
        The allowed suffixes of `path`.
    has_header : bool
        Whether a CSV file starts with `columns`.
    needs_escaping : bool
        False if no cell is a list or user-supplied text, which skips a check of every CSV cell.

    Raises
    ------
    SettingError
        If the suffix of `path` is not in `suffixes`.
    """

    columns: ClassVar[tuple[str, ...]]
    suffixes: ClassVar[tuple[str, ...]] = (".csv", *JSON_LINES_SUFFIXES)
    has_header = True
    needs_escaping = True
    needs_images = False

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        if path.suffix.lower() not in self.suffixes:
            raise SettingError(f"the path {path} must end in {' or '.join(self.suffixes[:2])}")
        self._is_json = path.suffix.lower() in JSON_LINES_SUFFIXES
        self._file: io.FileIO | None = None
        self._bytes_written = 0

    @abstractmethod
    def make_rows(self, findings: Findings) -> Sequence[Row]:
        """Return the rows for one frame, each with one cell for each of `columns`."""

    @override
    def write(self, frame: Frame | None, mask: Mask | None, findings: Findings | None) -> None:
        assert findings is not None, "a table needs findings"
        if self._file is None:
            with wrap_write_errors(self.path):
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self._file = io.FileIO(self.path, "w")
            if self.has_header and not self._is_json:
                self._append_text(self._file, format_csv([self.columns]))
        if rows := self.make_rows(findings):
            self._append_text(self._file, self._format_rows(rows))

    @override
    def close(self) -> None:
        if self._file is not None:
            with wrap_write_errors(self.path):
                self._file.close()

    def _format_rows(self, rows: Sequence[Row]) -> str:
        if self._is_json:
            return format_json_lines(self.columns, rows)
        return format_csv(rows) if self.needs_escaping else _format_unescaped_csv(rows)

    def _append_text(self, file: io.FileIO, text: str) -> None:
        """Append all of `text`, or on an error truncate `file` to its previous size."""
        content = remaining = text.encode()
        try:
            while remaining:
                remaining = remaining[file.write(remaining) :]
        except OSError:
            with suppress(OSError):
                file.truncate(file.seek(self._bytes_written))
            with wrap_write_errors(self.path):
                raise
        self._bytes_written += len(content)
