"""Tables as spreadsheets save them: the one reader and the one writer."""

from __future__ import annotations

import codecs
import csv
import io
import math
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice, pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bridge.errors import InputError
from bridge.inputs.table_rows import is_total, is_units_row, unit_conflict, with_units
from bridge.inputs.text_files import open_texts
from bridge.reasons import quoted

HeaderTest = Callable[[Sequence[str]], bool]

_SEPARATORS = ",;\t|"
_MOST_TITLE_ROWS = 50
_CELLS_IN_A_PIECE = 200_000
_BLANKS = frozenset({"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "unknown"})
_FENCE = ["```"]  # ends a table that was copied from Markdown
_PLAIN = re.compile(r"(-?\d{1,99}(\.\d*)?)?")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?P<mark>[.,'\s])\d{3}((?P=mark)\d{3})*((?!(?P=mark))[.,]\d+)?")
_DECIMAL_OR_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_IN_PERCENT = re.compile(r"%\s*([\])]|of |normali|$)|percent|pct", re.IGNORECASE)
# A spreadsheet would run text that starts so; the apostrophe is its own mark for "this is text".
_FORMULA_STARTS = ("=", "+", "-", "@", "'")


def column_key(name: str) -> str:
    """A column's name without regard to letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def is_blank(cell: str) -> bool:
    """Whether a cell is empty, or says that its value is not known."""
    return cell.casefold() in _BLANKS


@dataclass(frozen=True)
class Table:
    """Cells as text. A column is given by its name in any spelling, or by its position."""

    source: str
    columns: list[str]
    rows: list[list[str]]
    row_numbers: list[int]  # as a spreadsheet counts them
    titles: list[list[str]]  # the rows above the header
    separator: str
    earlier_mark: str = ""  # the decimal mark of the rows before, in a table that is read in pieces
    # By row number, the rows with more cells than the header, where the reader was asked to set those aside.
    long_rows: dict[int, list[str]] = field(default_factory=dict)

    def __contains__(self, name: str) -> bool:
        return column_key(name) in self._positions

    def position(self, column: str | int) -> int:
        """Find a column's index. InputError unless exactly one column has that name."""
        if isinstance(column, int):
            return column
        found = self._positions.get(column_key(column))
        if not found:
            raise InputError(f"There is no column {column!r}. Add it to the header row.", self.source)
        if len(found) > 1:
            raise InputError(f"{len(found)} columns are named {column!r}. Keep one.", self.source)
        return found[0]

    def texts(self, column: str | int) -> list[str]:
        """The column's cells, as text."""
        position = self.position(column)
        return [row[position] for row in self.rows]

    def numbers(self, column: str | int) -> NDArray[np.float64]:
        """The column's values, with NaN for blanks."""
        position = self.position(column)
        cells = self.texts(position)
        if all(map(_PLAIN.fullmatch, cells)) and "." in self._decimal_marks:  # several times faster
            return np.array([float(cell or "nan") for cell in cells])
        return np.array([self.number(row, position) for row in range(len(self.rows))], dtype=float)

    def number(self, row: int, position: int) -> float:
        """One cell's value, with NaN for a blank. InputError names the row of one that is no number."""
        cell = self.rows[row][position].replace("\N{MINUS SIGN}", "-")
        name = self.columns[position]
        if _IN_PERCENT.search(name):
            cell = cell.removesuffix("%").rstrip()
        if (unclear := _DECIMAL_OR_THOUSANDS.fullmatch(cell)) and unclear[1] not in self._decimal_marks:
            raise self.error(
                row,
                f"{cell!r} under {name} may be a decimal or thousands. "
                "Save the table with one decimal mark and no thousands separators.",
            )
        if not unclear and (grouped := _GROUPED.fullmatch(cell)):
            cell = cell.replace(grouped["mark"], "")
        if _NUMBER.fullmatch(cell) and math.isfinite(value := float(cell.replace(",", "."))):
            return value
        if is_blank(cell):
            return math.nan
        raise self.error(row, f"{cell!r} under {name} is not a number. Give a plain number, or nothing.")

    def without(self, is_unwanted: Callable[[list[str]], bool]) -> Table:
        """The same table, less some rows."""
        kept = [place for place, row in enumerate(self.rows) if not is_unwanted(row)]
        return replace(
            self, rows=[self.rows[i] for i in kept], row_numbers=[self.row_numbers[i] for i in kept]
        )

    def error(self, row: int, message: str) -> InputError:
        """Make an InputError about `rows[row]`, with the row's number in the file."""
        return InputError(f"Row {self.row_numbers[row]}: {message}", self.source)

    def too_long(self, number: int) -> InputError:
        """Make the InputError about the row of this number in the file, which has too many cells."""
        return InputError(
            f"Row {number}: It has more cells than the header's {len(self.columns)}. "
            f"Name every column, and put quotes round any cell that holds {self.separator!r}.",
            self.source,
        )

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.columns):
            positions.setdefault(column_key(name), []).append(position)
        return positions

    @cached_property
    def decimal_mark(self) -> str:
        """The decimal mark that the numbers show beyond doubt, if they show one."""
        for mark in "" if self.earlier_mark else ".,":
            marked = (cell for row in self.rows for cell in row if mark in cell)
            if any(_NUMBER.fullmatch(cell) and not _DECIMAL_OR_THOUSANDS.fullmatch(cell) for cell in marked):
                return mark
        return self.earlier_mark

    @property
    def _decimal_marks(self) -> str:
        """The marks that are safe to read as decimal in 1.234 and 1,234, going by the other numbers."""
        return self.decimal_mark or (".," if self.separator == ";" else ".")


def _clean(cell: str) -> str:
    cell = cell.strip()
    if cell.startswith('="') and cell.endswith('"'):  # how exporters keep leading zeros
        return cell[2:-1]
    return cell.removeprefix("'")


def find_header(text: str, is_header: HeaderTest) -> tuple[str, int] | None:
    """The separator, and the count of rows above the header: the widest row that passes the test."""
    found, widest = None, 0
    for separator in _SEPARATORS:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        try:
            rows = ([_clean(cell) for cell in row] for row in islice(reader, _MOST_TITLE_ROWS))
            for above, (cells, below) in enumerate(pairwise(chain(rows, [[]]))):
                if (width := sum(map(bool, cells))) > widest and (
                    is_header(cells) or (is_units_row(cells, below) and is_header(with_units(cells, below)))
                ):
                    found, widest = (separator, above), width
        except csv.Error:
            continue
    return found


def table_pieces(
    text: Iterable[str], source: str, is_header: HeaderTest, sets_aside: bool = False
) -> Iterator[Table]:
    """Split lines into tables of a bounded size, all under the row that `is_header` accepts.

    There are none if there is no such row. A row with too many cells is an InputError or, with `sets_aside`,
    joins the `long_rows`, which all pieces share and which are complete once the last has been read.
    """
    text = iter(text)
    head = list(islice(text, 4 * _MOST_TITLE_ROWS))  # a quoted cell may span lines
    if not (found := find_header("".join(head), is_header)):
        return
    separator, above = found
    lines = _lines(chain(head, text), separator, source)
    *titles, columns = islice(lines, above + 1)
    written, padded = len(columns), {}
    while not columns[-1]:
        columns.pop()
    width = len(columns)
    table = Table(source, columns, [], [], titles, separator)
    for number, line in enumerate(lines, start=above + 2):
        if any(line[width:]):
            if not sets_aside:
                raise table.too_long(number)
            table.long_rows[number] = line
            continue
        if sets_aside and len(line) > written and any(line):
            padded[number] = line
        row = line[:width] + [""] * (width - len(line))
        if number == above + 2 and is_units_row(columns, row):
            if conflict := unit_conflict(columns, row):
                raise InputError(f"Row {number}: {conflict}", source)
            table = table if is_header(columns) else replace(table, columns=with_units(columns, row))
        elif any(row) and row != columns and line != _FENCE:
            if len(table.rows) * width >= _CELLS_IN_A_PIECE:
                yield table
                table = replace(table, rows=[], row_numbers=[], earlier_mark=table.decimal_mark)
            table.rows.append(row)
            table.row_numbers.append(number)
    if table.long_rows:  # the header may lack a column, which is blank in these
        table.long_rows.update(padded)
    yield table


def _lines(text: Iterable[str], separator: str, source: str) -> Iterator[list[str]]:
    count = 0
    try:
        for line in csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True):
            count += 1
            yield list(map(_clean, line))
    except csv.Error as error:
        raise InputError(f"Row {count + 1} cannot be read ({error}). Check its quotes.", source) from error


def parse_table(text: str, source: str, is_header: HeaderTest, sets_aside: bool = False) -> Table | None:
    """Split text into a table under the row that `is_header` accepts; None if there is no such row."""
    pieces = list(table_pieces(io.StringIO(text, newline=""), source, is_header, sets_aside))
    if not pieces:
        return None
    rows = {n: row for piece in pieces for n, row in zip(piece.row_numbers, piece.rows, strict=True)}
    for number in pieces[0].long_rows:
        rows.pop(number, None)
    return replace(pieces[0], rows=list(rows.values()), row_numbers=list(rows))


def read_table(
    path: str | Path, key_column: str, prefer: HeaderTest = bool, sets_aside: bool = False
) -> Table:
    """Read the table, in a text file or a workbook, whose header row names `key_column`.

    Where several sheets have such a row, `prefer` must accept the header of exactly one. Rows of totals
    are left out. With `sets_aside`, a row with too many cells is no error, but one of the `long_rows`.
    """
    key = column_key(key_column)
    with open_texts(Path(path)) as texts:
        tables = {
            name: table
            for name, text in texts.items()
            if (
                table := parse_table(
                    text.read(), str(path), lambda cells: key in map(column_key, cells), sets_aside
                )
            )
        }
    if not tables:
        how = ", and separate the columns with commas, semicolons or tabs" if "" in texts else ""
        raise InputError(f"No row names a column {key_column!r}. Add it to the header{how}.", path)
    names = [
        name for name, table in tables.items() if (table.rows or table.long_rows) and prefer(table.columns)
    ] or list(tables)
    if len(names) > 1:
        raise InputError(
            f"The sheets {quoted(names)} each have a column {key_column!r}. Put the table on one sheet, and "
            "hide or delete the others.",
            path,
        )
    table = tables[names[0]]
    position = table.position(key_column)
    return table.without(lambda row: is_total(row[position] or next(filter(None, row))))


def _cell(value: object) -> str:
    if isinstance(value, float | np.floating):
        return "" if math.isnan(value) else repr(float(value))
    if isinstance(value, int | np.integer | np.bool_):
        return str(int(value))
    text = "" if value is None else str(value).strip()
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


def write_table(
    path: str | Path, rows: Iterable[Mapping[str, object]], columns: Sequence[str] | None = None
) -> None:
    """Write CSV in which no text can run as a formula, replacing the file whole or not at all.

    With `columns` the rows are streamed. Without, the columns are every key, in order of appearance.
    """
    if Path(path).suffix.lower() == ".xlsx":
        raise InputError("Tables are written as CSV. Give a name that ends in .csv.", path)
    if columns is None:
        rows = list(rows)
        columns = list(dict.fromkeys(key for row in rows for key in row))
    lines = chain([columns], ([row.get(column) for column in columns] for row in rows))
    # Not with tempfile, which on Windows retries for ever where it may not write.
    plain, marked = Path(f"{path}.partial"), Path(f"{path}.marked.partial")
    try:
        with plain.open("w", encoding="utf-8", errors="replace", newline="") as out:
            writer, is_ascii = csv.writer(out), True
            for line in lines:
                cells = list(map(_cell, line))
                is_ascii = is_ascii and all(map(str.isascii, cells))
                writer.writerow(cells)
        # Excel needs the byte-order mark for anything but ASCII; scripts are better off without it.
        if not is_ascii:
            with plain.open("rb") as body, marked.open("wb") as copy:
                copy.write(codecs.BOM_UTF8)
                shutil.copyfileobj(body, copy)
        (plain if is_ascii else marked).replace(path)
    except OSError as error:
        raise InputError(
            f"The table cannot be written: {error.strerror}. Check its folder, and close it elsewhere.", path
        ) from error
    finally:
        for partial in (plain, marked):
            with suppress(OSError):
                partial.unlink()
