"""The commissioning record as a PDF to sign."""

import platform
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

from bridge.commissioning.check import Check, Section
from bridge.commissioning.estimates import REFERENCE_PATIENT, TALLY_HEADER, TALLY_TITLE, EstimateTrials
from bridge.commissioning.own_case import SMALLEST_JUDGED_CC, Figures, Overlay, OwnCase
from bridge.commissioning.record import Record, versions
from bridge.report.blocks import (
    Block,
    Bullets,
    Figure,
    Heading,
    PageBreak,
    Panel,
    Paragraph,
    SideBySide,
    Signatures,
    Table,
    Text,
    Tone,
    small,
)
from bridge.report.plots import Axis, Series, line_plot
from bridge.report.svg import BLUE, VERMILION
from bridge.report.typeset import printable_name, typeset

_MOST_LISTED = 6
_SHORT_METHOD = 1000  # characters; a longer one may have to break across pages


def record_pdf(record: Record) -> bytes:
    """The record as the bytes of a PDF to sign."""
    blocks = [
        *_first_page(record),
        PageBreak(),
        Heading("Analytic phantoms"),
        "Each is written as DICOM files and read back. The expected values follow from geometry.",
        *(block for section in record.phantoms for block in _section(section)),
        PageBreak(),
        Heading("Models"),
        "Each worked value is reached from DICOM files, through the dose engine and the matching of organs.",
        *(block for section in record.models for block in _section(section)),
        *(block for section in record.node for block in [PageBreak(), *_section(section, level=1)]),
        *(_estimates(record.estimates) if record.estimates.tried else ()),
        *(block for own in record.own_cases for block in _own_case(own)),
    ]
    return typeset("Commissioning record", blocks, subject=f"{record.created:%Y-%m-%d %H:%M %z}")


def _result(passed: bool) -> Text:
    return Text("Pass", tone="good") if passed else Text("FAIL", bold=True, tone="bad")


def _first_page(record: Record) -> Iterator[Block]:
    failures = list(map(str, record.failures))
    listed_count = len(record.problems) + _MOST_LISTED  # refused input stands nowhere else
    if len(failures) > listed_count:
        failures[listed_count:] = [f"And {len(failures) - listed_count} more, on the following pages."]
    tone: Tone = "bad" if failures else "warning" if record.gaps else "good"
    yield Panel([Text(record.verdict, True, tone, "large"), *failures, *record.gaps, *record.scope], tone)
    parts: list[list[Block]] = [
        [title, str(len(checks)), _result(all(c.passed for c in checks))] for title, checks in record.parts
    ]
    undone = [model.id for model in record.unchecked_models]
    undone += [] if record.compared_models else ["NTCP on a clinic's case"]
    parts += [[title, "0", Text("Not checked", True, "warning")] for title in undone]
    installation = {"Computer": platform.node(), **versions()}
    yield SideBySide(
        [
            Table(["Part", "Checks", "Result"], parts, "lrr"),
            Table(["Installation", ""], list(installation.items()), widths=(0, 1)),
        ]
    )
    if count := len(record.estimates.tried):
        yield f"Estimated organs were tried on {count} of the clinic's plans; that is not judged."
    stated = [model.commissioning for model in record.reported_models if model.commissioning]
    if notes := list(dict.fromkeys(note for one in stated for note in one.notes)):
        yield Heading("Decisions taken where the papers are misprinted or silent")
        yield Bullets(notes)
    yield Heading("Sign-off")
    yield "This record checks the calculation. It does not show that a model suits the clinic's patients."
    yield Signatures(["Performed by", "Reviewed by"])


def _checks(checks: Sequence[Check], expected: str = "Expected", found: str = "Found") -> Table:
    rows: list[list[Block]]
    if all(isinstance(check.expected, str) for check in checks):
        rows = [[c.name, c.text(c.expected), c.text(c.found), _result(c.passed)] for c in checks]
        return Table(["Check", expected, found, "Result"], rows, "lllr", (5, 3, 3, 1))
    rows = [
        [
            check.name,
            check.text(check.expected),
            check.text(check.found),
            "" if check.difference is None else f"{check.difference:+z.3f}",
            "" if isinstance(check.expected, str) else f"±{check.tolerance:.3g}",
            _result(check.passed),
        ]
        for check in checks
    ]
    header = ["Check", expected, found, "Difference", "Tolerance", "Result"]
    return Table(header, rows, "lrrrrr", (5.2, 1.7, 1.7, 1.3, 1.3, 1))


def _section(section: Section, level: Literal[1, 2] = 2) -> list[Block]:
    method: Block = Text(section.method, tone="muted")
    if len(section.method) <= _SHORT_METHOD:
        method = SideBySide([method], (1,), stays_with_next=True)
    return [Heading(section.title, level), method, _checks(section.checks)]


def _estimates(trials: EstimateTrials) -> Iterator[Block]:
    yield PageBreak()
    yield Heading(TALLY_TITLE)
    yield (
        f"Plans: {len(trials.tried)}. Patients: {trials.patients}. Each drawn organ was set aside and "
        "estimated. The bounds of the estimates are our own, so these counts are their only validation. "
        f"Unknown covariates were taken from {REFERENCE_PATIENT}. V is the volume at or above so many cGy "
        "per fraction."
    )
    yield Table(TALLY_HEADER, [tally.cells for tally in trials.tallies], "lrrrr")
    missed: list[list[Block]] = [
        [
            case["patient_id"],
            case["plan_label"],
            t.name,
            f"{t.real:.1f} {t.unit}",
            f"{t.low:.1f} to {t.high:.1f}",
        ]
        for case, own in trials.tried
        for t in own
        if t.miss and t.is_main
    ]
    if missed:
        yield Heading("Risks and mean doses outside their range", 2)
        yield Table(["Patient", "Plan", "Value", "Drawn", "Estimated"], missed, "lllrr", (2, 2, 3, 1, 1.5))
    if trials.left_out:
        yield Heading("Not tried", 2)
        by_reason = defaultdict(list)
        for case, reason in trials.left_out:
            by_reason[reason].append(f"{case['patient_id']} ({case['plan_label']})")
        yield Bullets([f"{', '.join(names)}: {reason}" for reason, names in by_reason.items()])


def _row(overlay: Overlay) -> list[Block]:
    cells: list[Block] = []
    for ours, theirs in zip(
        *(vars(Figures.of(dvh)).values() for dvh in (overlay.ours, overlay.theirs)), strict=True
    ):
        difference = " (-)" if theirs is None else f" ({ours - theirs:+z.2f})"
        cells.append(Paragraph([f"{ours:.2f}", Text(difference, tone="muted")]))
    result = _result(overlay.check.passed) if overlay.check else Text("Not judged", tone="muted")
    return [overlay.name, *cells, f"{overlay.widest_gap_points:.1f}", result]


def _plot(overlay: Overlay) -> Figure:
    ours, theirs = overlay.ours, overlay.theirs
    end = int(theirs.volume_fraction.argmin()) + 1
    series = [
        Series([0, *ours.dose_gy], [100, *100 * ours.volume_fraction], "ntcp-bridge", BLUE),
        Series(
            theirs.dose_gy[:end],
            100 * theirs.volume_fraction[:end],
            "Planning system",
            VERMILION,
            dashed=True,
        ),
    ]
    axes = Axis("Dose (Gy)", 0), Axis("Volume (%)", 0, 100)
    return Figure(line_plot(series, *axes, title=overlay.name, width=260, height=165), overlay.name)


def _own_case(own: OwnCase) -> Iterator[Block]:
    case = own.case
    yield PageBreak()
    yield Heading(f"Own case {case.plan_label}")
    name, note = printable_name(case.patient.name)
    yield f"{name}, ID {case.patient.id}. The planning system's DVHs are from {own.source}. {note}"
    yield small(
        "\n".join(f"{source.role.capitalize()}: {source.sop_instance_uid}" for source in case.sources)
    )
    if warnings := [*case.warnings, *filter(None, [case.dose_doubt])]:
        yield Panel(warnings, "warning")
    yield Heading("Dose and volume", 2)
    tolerance_gy = own.checks[0].tolerance
    yield Text(
        f"Our value, and in brackets ours minus the planning system's. The mean dose must agree within "
        f"{tolerance_gy:g} Gy; under {SMALLEST_JUDGED_CC:g} cc, only a model's organ is judged. The gap is "
        "the widest between the two curves, in points of volume.",
        tone="muted",
    )
    header = ["Structure", "Volume (cc)", "Mean (Gy)", "D95% (Gy)", "D2% (Gy)", "Gap", "Result"]
    yield Table(header, list(map(_row, own.overlays)), "lrrrrrr")
    yield Heading("Effect on NTCP", 2)
    yield _checks(own.risks, "Their DVHs", "Our DVHs") if own.risks else "No model gives a number on both."
    if own.left_out:
        by_reason = defaultdict(list)
        for left, reason in own.left_out.items():
            by_reason[reason].append(left)
        yield Heading("Not compared", 2)
        yield Bullets([f"{', '.join(names)}: {reason}" for reason, names in by_reason.items()])
    yield Heading("Dose-volume histograms", 2)
    yield SideBySide(list(map(_plot, own.overlays)), (1, 1, 1))
