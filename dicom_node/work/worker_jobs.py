"""What a worker process is asked to do. Only there are the report libraries imported."""

from __future__ import annotations

import gc
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from bridge.catalogue.organs import OrganChoice
from bridge.errors import InputError
from bridge.inputs.courses import SHARED_ID
from bridge.inputs.summing import parts_of
from bridge.report.stamp import Predecessor
from bridge.settings import Settings
from dicom_node.ledger.case_states import CourseStatus, ResultSummary
from dicom_node.ledger.cases import QueuedCase
from dicom_node.ledger.clinical import Known
from dicom_node.ledger.patient_cases import CaseSource
from dicom_node.ledger.store import Store, pack
from dicom_node.remedies import NODE_REMEDIES
from dicom_node.work.worker_process import TaskFailed

if TYPE_CHECKING:
    from bridge.case import Case
    from bridge.evaluation.result import Result

_SHOWN = (
    "title",
    "status",
    "ntcp",
    "ntcp_range",
    "ntcp_extrapolated",
    "missing",
    "reason",
    "reasons",
    "notes",
    "toxicity",
    "rank",
    "estimated",
    "ntcp_interval",
)
_settings = Settings()


@dataclass(frozen=True)
class Job:
    """A queued case, with its patient's covariates."""

    case: QueuedCase
    known: Known


@dataclass(frozen=True)
class Issue:
    """A result's files as one, and what the ledger keeps beside them."""

    packed_files: bytes
    summary: ResultSummary


@dataclass(frozen=True)
class Outcome:
    """What an evaluation gave. There is no `issue` where a check found the last report to be still true."""

    status: CourseStatus
    issue: Issue | None


def warm_up(settings: Settings) -> None:
    """Take the node's settings, and pay for imports and fonts before a real case waits on them."""
    from bridge.inputs.dicom.assembly import build_case
    from bridge.inputs.dicom.header import read_header
    from bridge.inputs.dicom.linking import link
    from bridge.synthetic import head_and_neck

    global _settings
    _settings = settings
    files = head_and_neck(grid_mm=10, slice_mm=6, points=8).files()
    (assembly,) = link(
        header for name, data in files.items() if (header := read_header(data, name))
    ).assemblies
    _issue(_evaluated(build_case(assembly, lambda header: files[header.source]), Known({}, []), {}), ())
    gc.freeze()


def report(job: Job, store: Store) -> Outcome:
    """Evaluate a case, and build its reports if they are news. TaskFailed if its objects cannot be used."""
    case = job.case
    try:
        result = _evaluated(case.source.load(store), job.known, case.organs)
        status = _status(result, case.source)
        is_news = status.standing != case.reported_standing
        return Outcome(status, _issue(result, case.predecessors) if is_news else None)
    except InputError as error:
        raise TaskFailed(str(error.problem.with_remedy(NODE_REMEDIES))) from error


def _evaluated(case: Case, known: Known, organs: Mapping[str, OrganChoice]) -> Result:
    from bridge.evaluation.evaluate import evaluate

    for warning in known.warnings:
        case = case.with_warning(warning)
    return evaluate(case, known.covariates, organs={**organs, **known.removed}, settings=_settings)


def _status(result: Result, source: CaseSource) -> CourseStatus:
    course, others = result.course, [plan.uid for plan in result.course.others]
    # Only a range over the readings of a course rests on the other plans' doses.
    read = {plan.uid for reading in course.readings for plan in reading.plans}
    standing: list[object] = [
        course.state,
        source.versions(read) if read else None,
        SHARED_ID in result.warnings,
    ]
    if course.reason and course.reason.kind == "plan_absent":  # the report asks for that plan until it comes
        standing.append(course.reason.kind)
    text = "" if standing == ["whole", None, False] else json.dumps(standing)
    return CourseStatus(course.state, course.statement, others, text)


def _issue(result: Result, predecessors: Sequence[Predecessor]) -> Issue:
    from bridge.report.bundle import build_reports

    reports = build_reports(result, predecessor=predecessors)
    (entry,) = json.loads(reports.files["result.json"])["cases"]
    shown = {key: {name: model.get(name) for name in _SHOWN} for key, model in entry["models"].items()}
    roi_names = list(dict.fromkeys(name for part in parts_of(result.case) for name in part.structure_names))
    return Issue(
        pack(reports.files),
        ResultSummary(reports.stamp, shown, result.warnings, roi_names, entry["toxicities"]),
    )
