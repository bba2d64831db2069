"""Covariates by patient, from a table that the clinic keeps."""

from __future__ import annotations

import re
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path

from bridge.catalogue.covariates import COVARIATES, Covariate, CovariateSpec
from bridge.catalogue.organs import BUILTIN_ORGANS, REMOVED, OrganChoice, Organs
from bridge.errors import InputError, InputProblem
from bridge.inputs.table_rows import is_total
from bridge.inputs.tables import Table, column_key, is_blank, read_table

_OTHER_HEADINGS = {"gender": "sex", "tumorsite": "site", "primarysite": "site"}
_REMOVED_HEADINGS = ("removed", "removedorgans", "organsremoved", "removedorgan")
_NOTHING_REMOVED = ("none", "no", "n")
_SLIP_SIMILARITY = 0.85  # "stage" for "age" is 0.75


def loose_id(patient_id: str) -> str:
    """What is left of an ID that a spreadsheet took for a number, or that was typed in another case."""
    return column_key(patient_id).removesuffix(".0").lstrip("0")


def _headings(specs: Mapping[str, CovariateSpec]) -> dict[str, str]:
    labels = {column_key(spec.label): key for key, spec in specs.items()}
    return _OTHER_HEADINGS | labels | {column_key(key): key for key in specs}


def _covariate_columns(table: Table, specs: Mapping[str, CovariateSpec]) -> dict[str, int]:
    headings = _headings(specs)
    positions: dict[str, int] = {}
    for position, name in enumerate(table.columns):
        key = headings.get(column_key(name), "")
        if key in specs and positions.setdefault(key, position) != position:
            raise InputError(
                f"The columns {table.columns[positions[key]]!r} and {name!r} both give {key}. Keep one.",
                table.source,
            )
    others = {column_key(name): name for name in table.columns if column_key(name) not in headings}
    for key in specs:
        slips = get_close_matches(column_key(key), others, n=1, cutoff=_SLIP_SIMILARITY)
        if slips and key not in positions:
            raise InputError(
                f"The column {others[slips[0]]!r} is no covariate, but looks like {key}. "
                f"Name it {key}, or something unlike that.",
                table.source,
            )
    return positions


def _possible_ids(table: Table, cells: list[str]) -> set[str]:
    """Whose a row with too many cells may be. A stray separator stands before its ID, in it, or after it."""
    first, extra = table.position("patient_id"), len(cells) - len(table.columns)
    starts = range(first, first + extra + 1) if first or not cells[0] else [0]
    # An ID is cut in a few pieces at most, whatever the row's length.
    runs = (cells[start : start + count] for start in starts for count in range(1, min(extra, 3) + 2))
    return {gap.join(run) for run in runs for gap in (table.separator, f"{table.separator} ")} - {""}


class ClinicalTable:
    """A clinic's table of covariates, with a row for each patient.

    A fault in a row stops that patient only; a fault in the header stops the whole table.
    """

    def __init__(
        self, table: Table, specs: Mapping[str, CovariateSpec] = COVARIATES, organs: Organs = BUILTIN_ORGANS
    ) -> None:
        self.table = table
        self._name = Path(table.source).name
        self._specs = specs
        self.columns = _covariate_columns(table, specs)
        self._organs = organs
        self._organ_keys = {
            column_key(name): key for key, organ in organs.items() for name in (key, organ.label)
        }
        # Each column that can state a removal, with its organ; None for the one that lists organs.
        self.removal_columns = {
            position: self._organ_keys.get(column_key(name))
            for position, name in enumerate(table.columns)
            if column_key(name) in (*self._organ_keys, *_REMOVED_HEADINGS)
        }
        self._rows: dict[str, list[int]] = {}
        self._loose_ids: dict[str, str] = {}
        for row, patient_id in enumerate(table.texts("patient_id")):
            if patient_id:
                self._rows.setdefault(patient_id, []).append(row)
                self._loose_ids[loose_id(patient_id)] = patient_id
        self._long_rows = {
            number: _possible_ids(table, cells)
            for number, cells in sorted(table.long_rows.items())
            if not is_total(next(filter(None, cells)))
        }
        self._long_row_of = {each: number for number, ids in self._long_rows.items() for each in ids}

    @property
    def ids_by_row(self) -> list[set[str]]:
        """Each row's patient ID in the order of the file: several, where its cells may have shifted."""
        ids = zip(self.table.row_numbers, self.table.texts("patient_id"), strict=True)
        rows = {number: {patient_id} for number, patient_id in ids} | self._long_rows
        return [rows[number] for number in sorted(rows)]

    @classmethod
    def read(
        cls,
        path: str | Path,
        specs: Mapping[str, CovariateSpec] = COVARIATES,
        organs: Organs = BUILTIN_ORGANS,
    ) -> ClinicalTable:
        """Read a CSV file or a workbook with a `patient_id` column. `specs` are the covariates, by key."""
        known = {*_headings(specs), *_REMOVED_HEADINGS}
        table = read_table(
            path, "patient_id", lambda names: not known.isdisjoint(map(column_key, names)), sets_aside=True
        )
        return cls(table, specs, organs)

    def for_patient(self, patient_id: str) -> dict[str, Covariate]:
        """The patient's known covariates: none if the ID has no row, an InputError if its row is faulty."""
        rows = self._rows_of(patient_id)
        found = [(self._parse(row), self._removed(row)) for row in rows]
        for row, stated in zip(rows, found, strict=True):
            if stated != found[0]:
                first = self.table.row_numbers[rows[0]]
                raise self.table.error(
                    row, f"Patient {patient_id} is also in row {first}, with other values. Keep one row."
                )
        return found[0][0] if found else {}

    def removed_of(self, patient_id: str) -> dict[str, OrganChoice]:
        """The organs that the patient's row states to be removed. InputError if it names an unknown one."""
        rows = self._rows_of(patient_id)
        return {
            key: OrganChoice(REMOVED, self._name) for row in rows[:1] for key in sorted(self._removed(row))
        }

    def _rows_of(self, patient_id: str) -> list[int]:
        if number := self._long_row_of.get(patient_id.strip()):
            raise self.table.too_long(number)
        return self._rows.get(patient_id.strip(), [])

    def _removed(self, row: int) -> set[str]:
        removed = set()
        for position, organ in self.removal_columns.items():
            cell = self.table.rows[row][position]
            if organ:
                removed |= {organ} if column_key(cell) == REMOVED else set()
            elif not is_blank(cell) and column_key(cell) not in _NOTHING_REMOVED:
                for name in filter(None, map(str.strip, re.split(r"[,;+&/|]| and ", cell))):
                    key = self._organ_keys.get(column_key(name)) or self._organs.organ_of(name)
                    if key is None:
                        organs = ", ".join(self._organs)
                        raise self.table.error(
                            row, f"{name!r} is listed as removed, but is no organ. Use {organs}."
                        )
                    removed.add(key)
        return removed

    def warnings_for(self, patient_id: str) -> list[str]:
        """Why the table gave this patient nothing, if that is so."""
        if not (self.columns or self.removal_columns):
            return [f"{self._name} has no covariate column. Name its columns: {', '.join(self._specs)}."]
        if patient_id.strip() in self._rows or patient_id.strip() in self._long_row_of:
            return []
        warning = f"{self._name} has no row for patient {patient_id}."
        if similar := self._loose_ids.get(loose_id(patient_id)):
            number = self.table.row_numbers[self._rows[similar][0]]
            warning += (
                f" Row {number} has a similar ID. If it is this patient, format the column as text and type "
                "the ID exactly, with any leading zeros."
            )
        return [warning]

    @property
    def problems(self) -> list[InputProblem]:
        """The faults of all rows."""
        problems = [self.table.too_long(number).problem for number in self._long_rows]
        for patient_id in (each for each in self._rows if each not in self._long_row_of):
            try:
                self.for_patient(patient_id)
            except InputError as error:
                problems.append(error.problem)
        return problems

    def _parse(self, row: int) -> dict[str, Covariate]:
        covariates = {}
        for key, position in self.columns.items():
            spec, cell = self._specs[key], self.table.rows[row][position]
            if is_blank(cell) and cell not in (spec.values or ()):
                continue
            given = cell if spec.values else self.table.number(row, position)
            try:
                covariates[key] = Covariate(spec.parse(given), self._name)
            except InputError as error:
                raise self.table.error(row, error.message) from error
        return covariates
