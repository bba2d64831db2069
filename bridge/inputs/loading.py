"""From files and folders to cases."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from bridge.case import Case
from bridge.errors import InputError, InputProblem
from bridge.inputs.courses import Parts, PatientPlans
from bridge.inputs.dicom.assembly import build_case
from bridge.inputs.dicom.elements import DicomFile, check_size, is_dicom
from bridge.inputs.dicom.header import HEAD_BYTES, ROLE_NAMES, Header, Role, header_of, may_be_rt
from bridge.inputs.dicom.identity import same_content
from bridge.inputs.dicom.linking import in_course_order, link, paired
from bridge.inputs.lone_doses import is_lone
from bridge.inputs.shared_files import open_shared
from bridge.inputs.spool import Spool, Spooled
from bridge.inputs.text_files import is_lock_file
from bridge.reasons import Reason, quoted

PathLike = str | os.PathLike[str]
# Files stay in memory from their first reading up to this much, and are read again past it.
_KEPT_BYTES = 1 << 26
_CHANGED = "The file changed while it was being read. Try again."


class Cases(list[Case]):
    """The cases found, and in `problems` whatever was refused or incomplete."""

    problems: list[InputProblem]


@dataclass
class _Plans:
    """What a case from DICOM is read from."""

    patient: PatientPlans
    parts: Parts
    delivered: Mapping[str, int] = field(default_factory=dict)
    is_sum: bool = False


@dataclass
class PendingCase:
    """A case that is known but not yet read. It pickles small, for another process to load.

    `sources` are the files that decide its result: its own first, then those of the patient's other plans.
    """

    patient_id: str
    plan_label: str
    sources: tuple[Path, ...]
    _content: _Plans | Spooled[Case]
    _fractions: int | None = None
    _kept: dict[Header, DicomFile] = field(default_factory=dict, repr=False)
    # Why a case from a DVH file may be only a part of a course.
    _part_doubt: Reason | None = None
    # The files that other cases of the same search still hold, so that a patient's plans share them.
    _in_use: MutableMapping[Header, DicomFile] = field(default_factory=dict, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": {}, "_in_use": {}}

    def load(self) -> Case:
        """Read the case. InputError if it cannot be used, or its files have changed since they were found."""
        if isinstance(content := self._content, Spooled):
            return replace(content.get(), sum_doubt=self._part_doubt)
        return content.patient.case(
            content.parts,
            self._read,
            delivered=content.delivered,
            fractions=self._fractions,
            course_fractions=self._fractions,
            may_hold_unrelated=content.is_sum,
        )

    def counted(self, fractions: int) -> Case:
        """Read a case whose input leaves the fractions unknown, given those of its whole course."""
        if not isinstance(self._content, Spooled):
            return replace(self, _fractions=fractions).load()
        from bridge.inputs.dvh_files.export import too_little

        case = self.load()
        doubt = case.dose_doubt or too_little(case.prescription_gy, fractions)
        return replace(case, fractions=fractions, dose_doubt=doubt)

    def _read(self, header: Header) -> DicomFile:
        if held := self._kept.get(header) or self._in_use.get(header):
            return held
        file = _open(Path(header.source))
        if header_of(file) != header:
            raise file.error(_CHANGED)
        self._in_use[header] = file
        return file


def _head(path: Path) -> bytes:
    try:
        with open_shared(path) as stream:
            return stream.read(HEAD_BYTES)
    except OSError as error:
        raise InputError(f"Cannot be read: {error.strerror}.", path) from error


def _open(path: Path) -> DicomFile:
    try:
        check_size(path.stat().st_size, path)
        # A copy, not a memory map: a case must outlive its files, which others may cut short or replace.
        with open_shared(path) as stream:
            return DicomFile(stream.read(), str(path))
    except OSError as error:
        raise InputError(f"Cannot be read: {error.strerror}.", path) from error


class _Search:
    """One pass over the paths."""

    def __init__(self, fractions: int | None) -> None:
        self.fractions = fractions
        self.problems: list[InputProblem] = []
        self.pending: list[PendingCase] = []
        self.headers: list[Header] = []
        self.kept: dict[Header, DicomFile] = {}
        self._kept_bytes = 0
        self._in_use: WeakValueDictionary[Header, DicomFile] = WeakValueDictionary()
        self._spool = Spool()
        self._seen: set[Path] = set()

    def add(self, paths: list[Path]) -> None:
        self._add_files([path for path in paths if not path.is_dir()], named=True)
        for path in filter(Path.is_dir, paths):
            self._add_folder(path)

    def _add_folder(self, path: Path) -> None:
        for folder, subfolders, names in os.walk(path, onerror=self._unreadable, followlinks=True):
            subfolders[:] = sorted(name for name in subfolders if self._is_new(Path(folder, name)))
            self._add_files(
                [file for name in sorted(names) if (file := Path(folder, name)).is_file()], named=False
            )

    def _is_new(self, path: Path) -> bool:
        real = Path(os.path.realpath(path))
        is_new = real not in self._seen
        self._seen.add(real)
        return is_new

    def _unreadable(self, error: OSError) -> None:
        self.problems.append(InputProblem(str(error.filename), f"Cannot be read: {error.strerror}."))

    def _add_files(self, paths: list[Path], named: bool) -> None:
        others = []
        has_rt = False
        for path in filter(self._is_new, paths):
            if is_lock_file(path):
                continue
            try:
                if may_be_rt(head := _head(path)):
                    has_rt = True
                    self._add_dicom(_open(path))
                elif not is_dicom(head):
                    others.append(path)
            except InputError as error:
                self.problems.append(error.problem)
        # Beside DICOM, a DVH file is the planning system's view of the same plan.
        for path in others if named or not has_rt else ():
            self._add_dvhs(path, must_be_dvh=named and not has_rt)

    def _add_dicom(self, file: DicomFile) -> None:
        if header := header_of(file):
            self.headers.append(header)
            if self._has_room_for(len(file.framing.data)):
                self.kept[header] = file

    def _has_room_for(self, size_bytes: int) -> bool:
        self._kept_bytes += size_bytes
        return self._kept_bytes <= _KEPT_BYTES

    def _add_dvhs(self, path: Path, must_be_dvh: bool) -> None:
        from bridge.inputs.dvh_files import each_dvh_case, is_dvh_file

        if not (must_be_dvh or is_dvh_file(path)):
            return
        try:
            if path.suffix.lower() == ".zip":
                raise InputError("This is a zip archive. Unpack it, and give the folder.", path)
            self.pending += [
                PendingCase(case.patient.id, case.plan_label, (path,), self._spool.put(case))
                for case in each_dvh_case(path, self.fractions)
            ]
        except InputError as error:
            self.problems.append(error.problem)

    def mark_parts(self) -> None:
        """Mark each case from a DVH file that may be a part of a course, going by the patient's others."""
        patients = defaultdict(list)
        for case in self.pending:
            # Exports that name no patient may be of one, if they lie together.
            patients[case.patient_id or case.sources[0].absolute().parent].append(case)
        for own in (own for own in patients.values() if len(own) > 1):
            from bridge.inputs.dvh_files.parts import part_doubts

            files = [case.sources[0] for case in own]
            for place, reason, others in part_doubts((case.load() for case in own), self.fractions):
                sources = tuple(dict.fromkeys(files[each] for each in (place, *others)))
                own[place].sources, own[place]._part_doubt = sources, reason

    def unambiguous(self) -> Iterator[Header]:
        """One header for each UID. Copies are one object, and differing content under one UID is refused."""
        by_uid = defaultdict(list)
        for header in self.headers:
            by_uid[header.sop_instance_uid].append(header)
        for first, *others in by_uid.values():
            if other := next((other for other in others if not _same_content(first, other)), None):
                message = (
                    f"{other.source} has the same UID as this {ROLE_NAMES[first.role]}, but other content."
                )
                self.problems.append(InputProblem(first.source, f"{message} Keep only the current one."))
            else:
                yield first

    def add_plans(self, headers: list[Header], sum_plans: bool, delivered: Mapping[str, int]) -> None:
        """Link the objects, and add each plan as a case or, with `sum_plans`, each course."""
        # The count of a sum is that of no one plan.
        links = link(headers, None if sum_plans else self.fractions)
        self.problems += links.problems + links.waiting
        for name in delivered:
            if not any(assembly.has_plan_named(name) for assembly in links.assemblies):
                labels = quoted(dict.fromkeys(assembly.label for assembly in links.assemblies))
                raise InputError(f"No complete plan is labelled {name!r}. The plans are {labels or 'none'}.")
        assemblies, plans = defaultdict(list), defaultdict(list)
        for assembly in links.assemblies:
            assemblies[assembly.structures.patient_id].append(assembly)
        for plan in {h.sop_instance_uid: h for h in self.headers if h.role == "plan"}.values():
            plans[plan.patient_id].append(plan)
        plan_uids = {plan.sop_instance_uid for own in plans.values() for plan in own}
        lone_doses = defaultdict(list)
        for dose in {h.sop_instance_uid: h for h in self.headers if is_lone(h, plan_uids)}.values():
            lone_doses[dose.patient_id].append(dose)
        unused = self._unused() if sum_plans else {}
        for patient_id, own in assemblies.items():
            patient = PatientPlans(own, plans[patient_id], lone_doses[patient_id])
            if source := unused.get(patient_id) or unused.get(None):
                message = f"The plans are not summed, since {source} may be a missing phase."
                self.problems.append(
                    InputProblem(own[0].plans[0].source, f"{message} Complete or remove it.")
                )
                continue
            for parts in patient.sums(delivered) if sum_plans else [*zip(own), *patient.settled_courses()]:
                stated = {k: n for k, n in delivered.items() if any(part.has_plan_named(k) for part in parts)}
                self._add_case(_Plans(patient, parts, stated, sum_plans))

    def _unused(self) -> dict[str | None, str]:
        """A refused file of each patient, or of nobody known. A sum without it might be too low."""
        headers = {header.source: header for header in self.headers}
        return {
            header.patient_id if header else None: problem.source
            for problem in reversed(self.problems)
            if not (header := headers.get(problem.source))
            or (header.role != "structures" and header.for_treatment)
        }

    def _add_case(self, content: _Plans) -> None:
        linked = (header for part in (*content.parts, *content.patient.assemblies) for header in part.headers)
        headers = dict.fromkeys([*linked, *content.patient.plans, *content.patient.lone_doses])
        plans = in_course_order([plan for part in content.parts for plan in part.plans])
        self.pending.append(
            PendingCase(
                plans[0].patient_id,
                " + ".join(plan.label for plan in plans),
                tuple(Path(header.source) for header in headers),
                content,
                self.fractions,
                {header: self.kept[header] for header in headers if header in self.kept},
                _in_use=self._in_use,
            )
        )


def _same_content(first: Header, second: Header) -> bool:
    return same_content(Path(first.source).read_bytes(), Path(second.source).read_bytes())


def discover(
    paths: Iterable[PathLike] | PathLike,
    *,
    fractions: int | None = None,
    sum_plans: bool = False,
    delivered: Mapping[str, int] | None = None,
) -> tuple[list[PendingCase], list[InputProblem]]:
    """Find the cases under some files and folders, in bounded memory, and list what cannot be used.

    The arguments are those of `load`. Each case is read in full only by its own `load`.
    """
    given = [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))
    if delivered and not sum_plans:
        raise InputError("Delivered fractions go with a sum of plans.", kind="choice_needed", subject="sum")
    search = _Search(fractions)
    search.add(given)
    if sum_plans and len(search.pending) > 1:
        raise InputError("DVHs cannot be added up. Export the DVH of the plan sum, or the plans as DICOM.")
    search.mark_parts()
    search.add_plans(list(search.unambiguous()), sum_plans, delivered or {})
    if not (search.pending or search.problems):
        message = "No case was found. Give an RT Plan with its RT Structure Set and RT Dose, or a DVH file."
        search.problems.append(InputProblem(", ".join(map(str, given)), message))
    return search.pending, search.problems


def each_case(pending: list[PendingCase], problems: list[InputProblem]) -> Iterator[Case]:
    """Load one at a time. A case that cannot be read joins the problems, and does not stop the rest."""
    for case in pending:
        try:
            yield case.load()
        except InputError as error:
            problems.append(error.problem)


def load(
    paths: Iterable[PathLike] | PathLike,
    *,
    fractions: int | None = None,
    sum_plans: bool = False,
    delivered: Mapping[str, int] | None = None,
) -> Cases:
    """Read every case under some files and folders: DICOM-RT exports and DVH files.

    Args:
        paths: A file or a folder, or several. Folders are searched at any depth.
        fractions: The course's number of fractions, for input that states none.
        sum_plans: Add each patient's plans up, as the phases of one course.
        delivered: With `sum_plans`, the fractions given of a plan, by its label. By default, all.

    Returns:
        A list with a case for each plan or course. Its `problems` lists what was refused or incomplete.

    Raises:
        InputError: There is no case at all. The message gives every cause.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> from bridge.synthetic import box_case
        >>> with TemporaryDirectory() as folder:
        ...     files = box_case(mean_gy=25).write(folder)
        ...     (case,) = load(folder)
        >>> case.fractions, round(case.structure("Parotid_L").mean_gy, 1)
        (35, 25.0)
    """
    pending, problems = discover(paths, fractions=fractions, sum_plans=sum_plans, delivered=delivered)
    cases = Cases(each_case(pending, problems))
    cases.problems = problems
    if not cases:
        message = " ".join([problems[0].message, *map(str, problems[1:])])
        telling = next((problem for problem in problems if problem.kind != "other"), problems[0])
        raise InputError(message, problems[0].source, telling.kind, telling.subject)
    return cases


def load_pair(dose: PathLike, structures: PathLike, *, fractions: int | None = None) -> Case:
    """Read an RT Dose with an RT Structure Set that no plan links it to.

    Args:
        dose: The RT Dose file. It is taken as a whole course unless it says that it is of one session.
        structures: The RT Structure Set file, of the same patient and frame of reference.
        fractions: The course's number of fractions. Without it there are dose metrics, but no NTCP.

    Raises:
        InputError: A file is missing or not what it should be, or the two do not belong together.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> from bridge.synthetic import box_case
        >>> with TemporaryDirectory() as folder:
        ...     plan, structures, dose = box_case(mean_gy=25).write(folder)
        ...     case = load_pair(dose, structures, fractions=35)
        >>> round(case.structure("Parotid_L").mean_gy, 1)
        25.0
    """
    files: dict[Header, DicomFile] = {}
    wanted: tuple[tuple[PathLike, Role], ...] = ((dose, "dose"), (structures, "structures"))
    for path, role in wanted:
        file = _open(Path(path)) if may_be_rt(_head(Path(path))) else None
        if not (file and (header := header_of(file)) and header.role == role):
            raise InputError(f"This is not a DICOM {ROLE_NAMES[role]}.", path)
        files[header] = file
    dose_header, structures_header = files
    return build_case(paired(dose_header, structures_header, fractions), files.__getitem__, fractions)
