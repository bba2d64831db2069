"""A comparison of plans for the tumour board: the conclusion, then the gains and what they cost."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from bridge.decisions.compare import Comparison
from bridge.reasons import Remedies
from bridge.report import comparison_tables as tables
from bridge.report import profile
from bridge.report.blocks import Block, Heading, Panel, Paragraph, SideBySide, Signatures, Text, Tone, small
from bridge.report.comparison_figures import dvh_overlays
from bridge.report.comparison_tables import Others, Plans
from bridge.report.decision import (
    covariates_given,
    decision_pdf,
    model_remarks,
    once_each,
    unknown_covariates,
)
from bridge.report.pdf import plan_facts
from bridge.report.stamp import Stamp
from bridge.report.wording import COMPARISON_TITLE, REPORT_REMEDIES, Entry

# With more beside the reference, the tables are repeated for the next plans.
_PLANS_A_TABLE = 4
_ORGANS_A_COLUMN = 10
_ONLY_FOR_IONS = "These thresholds judge an ion plan against a photon plan, so they do not apply to"
_SIGNERS = ("Radiation oncologist", "Medical physicist")


def _conclusion(comparison: Comparison) -> Panel:
    others = comparison.differences
    is_costly = any(other.coverage in ("lost", "in_doubt") for other in others)
    is_met = any(other.protons.applies and other.protons.verdict == "met" for other in others)
    tone: Tone = "warning" if is_costly else "good" if is_met else "accent"
    if len(others) == 1:
        return Panel(Text(comparison.conclusion, True, size="medium"), tone)
    return Panel([Text(other.conclusion, True) for other in others], tone)


def _plans(plans: Plans) -> list[Block]:
    lines: list[Block] = []
    for name, plan in plans.items():
        course = plan.result.course
        facts = f"{', the reference' * (not lines)}: {plan_facts(plan.case)}."
        said = f" {course.statement}" if course.state == "whole" else ""
        lines.append(Paragraph([Text(name, True), facts, small(said)]))
    return lines


def _warnings(others: Others, entries: Mapping[str, Entry]) -> list[Block]:
    found = [(name, text) for name, entry in entries.items() for text in entry["warnings"]]
    found += [(name, text) for name, other in others.items() for text in other.warnings]
    lines: list[Block] = [
        Paragraph([Text(f"{', '.join(names)}: ", True, "bad"), text])
        for text, names in once_each(found).items()
    ]
    courses = [
        (name, entry["course"]["reason"]) for name, entry in entries.items() if entry["course"]["reason"]
    ]
    lines[:0] = [
        Paragraph([Text(f"{', '.join(names)}: no whole first course. ", True, "bad"), text])
        for text, names in once_each(courses).items()
    ]
    return [Panel(lines, "bad")] if lines else []


def _notes(plans: Plans, others: Others, entries: Mapping[str, Entry], remedies: Remedies) -> list[Block]:
    """What bears on the numbers and why some are absent, each said once."""
    found = once_each(
        (name, text)
        for name, plan in plans.items()
        for text in (
            profile.stated_organs(entries[name]),
            *profile.organ_gaps(entries[name], remedies),
            *model_remarks(plan.result, plan.result.models, remedies),
        )
        if text
    )
    said = [
        text if len(names) == len(plans) else f"{', '.join(names)}: {text}" for text, names in found.items()
    ]
    changes = [change for other in others.values() for change in other.models.values()]
    keys = (key for change in changes if change.delta_range for key in change.missing)
    if unknown := unknown_covariates(next(iter(plans.values())).result, keys, remedies):
        said.insert(0, f"{unknown} A range spans their possible values, the same in both plans.")
    quiet = profile.quiet_line(list(entries.values()))
    return [*(small(text, "warning") for text in said), *([small(quiet)] if quiet else [])]


def _thresholds(others: Others) -> list[Block]:
    selections = [other.protons for other in others.values()]
    if all(test.verdict == "not_evaluated" for selection in selections for test in selection.tests):
        return []
    protocol = selections[0].protocol.removeprefix("the ")
    blocks: list[Block] = [
        Heading(f"{protocol[:1].upper()}{protocol[1:]} for protons", 2),
        tables.thresholds(others),
    ]
    if unlike := [name for name, other in others.items() if not other.protons.applies]:
        blocks.append(small(f"{_ONLY_FOR_IONS} {', '.join(unlike)}.", "warning"))
    return blocks


def _gains(plans: Plans, others: Others, entries: Mapping[str, Entry], remedies: Remedies) -> list[Block]:
    name, reference = next(iter(plans.items()))
    targets, thresholds = tables.shown_targets(reference, others), _thresholds(others)
    coverage: list[Block] = [Heading("Target coverage", 2), tables.coverage(plans, others, targets)]
    if hidden := len(reference.targets) - len(targets):
        coverage.append(small(f"{hidden} more not shown."))
    is_roomy = len(others) == 1 and thresholds
    sign = (
        f"A gain is the risk with {name} minus that with the other plan, in percentage points: + is better."
    )
    return [
        *_warnings(others, entries),
        *([SideBySide([thresholds, coverage], (5, 4))] if is_roomy else [*thresholds, *coverage]),
        Heading("Risks", 2),
        tables.risks(plans, others, list(entries.values())),
        [small(sign), *_notes(plans, others, entries, remedies)],
    ]


def _doses(plans: Plans, others: Others, entries: Mapping[str, Entry]) -> list[Block]:
    means = tables.organ_means(plans, list(entries.values()))
    charts = dvh_overlays(plans, tables.shown_targets(next(iter(plans.values())), others))
    half = (len(means.rows) + 1) // 2
    parts = [means]
    if len(plans) == 2 and len(means.rows) > _ORGANS_A_COLUMN:
        parts = [replace(means, rows=rows) for rows in (means.rows[:half], means.rows[half:])]
    blocks: list[Block] = [Heading("Organs", 2), SideBySide(parts, (1,) * len(parts))] if means.rows else []
    return [*blocks, Heading("Dose-volume histograms", 2), charts] if charts else blocks


def comparison_blocks(comparison: Comparison, remedies: Remedies = REPORT_REMEDIES) -> list[Block]:
    """The body of the comparison's PDF. The web page and the terminal show it with their own remedies.

    Against an ion plan, the photon plan is the reference, in whichever order they were compared.
    """
    comparison = comparison.photon_first()
    every = dict(zip(comparison.plan_names, comparison.plans, strict=True))
    entries = {name: plan.result.to_dict(remedies=remedies) for name, plan in every.items()}
    reference, *rest = every
    differences = dict(zip(rest, comparison.differences, strict=True))
    gains: list[Block] = []
    doses: list[Block] = []
    for start in range(0, len(rest), _PLANS_A_TABLE):
        names = [reference, *rest[start : start + _PLANS_A_TABLE]]
        plans, own = {name: every[name] for name in names}, {name: entries[name] for name in names}
        others = {name: differences[name] for name in names[1:]}
        gains += _gains(plans, others, own, remedies)
        doses += _doses(plans, others, own)
    covariates = small(f"For every plan: {covariates_given(comparison.reference.result)}.")
    return [_conclusion(comparison), [*_plans(every), covariates], *gains, Signatures(_SIGNERS), *doses]


def comparison_pdf(comparison: Comparison, stamp: Stamp | None = None) -> bytes:
    """The comparison as the bytes of a PDF. `stamp` gives its time and UIDs, where it is issued as DICOM."""
    comparison = comparison.photon_first()
    cases = {name: plan.case for name, plan in zip(comparison.plan_names, comparison.plans, strict=True)}
    stamp = stamp or Stamp(datetime.now().astimezone())
    return decision_pdf(COMPARISON_TITLE, cases, comparison_blocks(comparison), stamp)
