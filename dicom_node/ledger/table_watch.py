"""Follows the clinical table's file, and tells what it says from what a pause in its writing leaves."""

import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from itertools import chain
from pathlib import Path

from bridge.catalogue.covariates import CovariateSpec
from bridge.catalogue.organs import REMOVED, Organs
from bridge.errors import InputError, InputProblem
from bridge.inputs.clinical_table import ClinicalTable
from bridge.inputs.shared_files import changed_ns, open_shared
from dicom_node.ledger.records import ORGAN
from dicom_node.ledger.treatments import TableRow

# A writer may pause for ten seconds. Until the file has stood for longer, its end may be missing.
STILL_S = 11.0
_RETRY_S = 5.0


class TableWatch:
    """The table at `path` as last read. A row that a line end closes counts at once; any other waits.

    What it says changes only within `guard`, and the file is never read there, since a share can hang.
    """

    def __init__(
        self,
        path: Path,
        specs: Mapping[str, CovariateSpec],
        organs: Organs,
        guard: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self.path, self._specs, self._organs, self._guard = path, specs, organs, guard
        self.table: ClinicalTable | None = None
        self.problems: list[InputProblem] = []
        self.is_still = self.ends_a_line = False
        self._signature: tuple[int, ...] | None = None
        self._content: bytes | None = None
        self._changed_at = self._retry_at = 0.0
        # The patient IDs that each row may have.
        self._rows: list[set[str]] = []
        self._whole_ids: set[str] = set()
        # The most rows that each ID has had since the file last stood still.
        self._recent_ids = Counter[str]()

    def look(self) -> bool:
        """Read the file if it has changed. True if it may now say something new."""
        now, signature, has_changed = time.monotonic(), self._signature_now(), False
        # A table that was only locked by its editor opens later, with no change.
        if signature != self._signature or (not self.table and now >= self._retry_at):
            self._retry_at = now + _RETRY_S
            has_changed = self._read(signature)
        if not self.is_still and now - self._changed_at >= STILL_S:
            with self._guard():
                self.is_still, self._recent_ids = True, Counter(chain(*self._rows))
            return True
        return has_changed

    def _signature_now(self) -> tuple[int, ...]:
        try:
            status = self.path.stat()
        except OSError:
            return ()
        return status.st_mtime_ns, status.st_size, changed_ns(self.path, status), status.st_ino

    def _read(self, signature: tuple[int, ...]) -> bool:
        content, table = b"", None
        try:
            table = ClinicalTable.read(self.path, self._specs, self._organs)
            with open_shared(self.path) as file:
                content, problems = file.read(), table.problems
        except InputError as error:
            problems = [error.problem]
        except OSError:
            return False
        if signature != self._signature_now():
            return False
        is_first, self._signature = self._signature is None, signature
        if content == self._content and problems == self.problems:
            return False
        age_s = (time.time() - signature[0] / 1e9 if signature else STILL_S) if is_first else 0
        with self._guard():
            self._content, self.table, self.problems = content, table, problems
            self._changed_at, self.is_still = time.monotonic() - max(age_s, 0), False
            self.ends_a_line = bool(table) and content.rstrip(b"\0").endswith((b"\n", b"\r"))
            self._rows = table.ids_by_row if table else []
            self._recent_ids |= Counter(chain(*self._rows))
            whole = Counter(chain(*(self._rows if self.ends_a_line else self._rows[:-1])))
            self._whole_ids = {each for each, rows in whole.items() if rows == self._recent_ids[each]}
        return True

    def row(self, patient_id: str) -> TableRow | None:
        """What the table says of a patient, or None while it cannot tell. An emptied table is a mishap."""
        if not (self.table and self._rows):
            return None
        if not self.is_still and patient_id.strip() not in self._whole_ids:
            return None
        try:
            values = {key: each.value for key, each in self.table.for_patient(patient_id).items()}
            return TableRow(values | {ORGAN + key: REMOVED for key in self.table.removed_of(patient_id)})
        except InputError as error:
            return TableRow(fault=error.message)

    @property
    def is_lost(self) -> bool:
        """Whether the file has come to rest without a row that can be read."""
        return self.is_still and not self._rows

    def is_writing(self, patient_id: str) -> bool:
        """Whether the patient's row may be on its way, and is worth waiting for."""
        return not self.is_still and patient_id.strip() in self._recent_ids.keys() - self._whole_ids
