"""A result's structured report: a group for each model, organ and plan."""

from collections.abc import Mapping

from bridge.evaluation.estimate import UNVALIDATED
from bridge.evaluation.result import ModelResult, Result
from bridge.ntcp.forms import Feature
from bridge.reasons import explain
from bridge.report import codes
from bridge.report.dicom_writer import Attributes
from bridge.report.profile import organ_fault, statement
from bridge.report.sr_items import (
    CONTAINS,
    MODIFIER,
    code_item,
    group,
    number_item,
    percent_items,
    root,
    text_item,
)
from bridge.report.stamp import Stamp
from bridge.report.wording import NO_ORGANS, REPORT_REMEDIES, Entry, best_to_spare


def model_items(outcome: ModelResult, result: Result) -> list[Attributes]:
    """A model's name, version, numbers and status, and what bears on them."""
    model, preselection = outcome.model, result.proton_preselection
    low, high = outcome.ntcp_range or (None, None)
    least, most = outcome.ntcp_interval or (None, None)
    shares = {
        codes.NTCP: outcome.ntcp,
        codes.RANGE_LOW: low,
        codes.RANGE_HIGH: high,
        codes.CI_LOW: least,
        codes.CI_HIGH: most,
        codes.UNCALIBRATED: outcome.ntcp_uncalibrated,
        codes.EXTRAPOLATED: outcome.ntcp_extrapolated,
        codes.LARGEST_GAIN: preselection.largest_gain.get(model.id) if preselection else None,
    }
    reason, verdict = explain(outcome.reasons, REPORT_REMEDIES), []
    if result.triage and result.triage.model == model.id:
        shares[codes.THRESHOLD] = result.triage.threshold
        verdict = [code_item(codes.TRIAGE, codes.VERDICTS[result.triage.verdict], CONTAINS)]
    best = ", ".join(f"{label}: {points} points per Gy" for label, points in best_to_spare(outcome.to_dict()))
    return [
        text_item(codes.ALGORITHM_NAME, model.id, MODIFIER),
        text_item(codes.ALGORITHM_VERSION, f"sha256:{model.checksum}", MODIFIER),
        *percent_items(shares),
        code_item(codes.STATUS, codes.STATUSES[outcome.status], CONTAINS),
        *verdict,
        text_item(codes.ENDPOINT, model.endpoint),
        *([text_item(codes.REASON, reason)] if reason else []),
        *(text_item(codes.MISSING, key) for key in outcome.missing),
        *([text_item(codes.BEST_TO_SPARE, best)] if best else []),
        *(text_item(codes.WARNING, note) for note in outcome.notes),
        *(text_item(codes.COMMENT, caveat) for caveat in model.caveats),
        text_item(codes.CITATION, model.citation),
    ]


def metric_items(values: Mapping[str, object]) -> list[Attributes]:
    """A number for each metric that has a value, by its name."""
    items = []
    for name, value in values.items():
        if isinstance(value, int | float):
            concept, unit, statistic = codes.metric_codes(name)
            items.append(number_item(concept, value, unit, statistic))
    return items


def _estimate_group(organ: Entry, entry: Entry) -> Attributes:
    """Its ranges are text and it has no site, so that no query can take an estimate for a measurement."""
    ranges = organ["estimate"]["ranges"].items()
    items = [text_item(codes.ESTIMATE, f"{name} = {low:.2f} to {high:.2f}") for name, (low, high) in ranges]
    items.append(text_item(codes.WARNING, f"{organ['estimate']['basis']} {UNVALIDATED}"))
    return group(f"{organ['label']} (estimated)", [], items, entry)


def _dose_groups(result: Result, entry: Entry) -> list[Attributes]:
    """A group for each structure, and one for each set of organs that a model pools."""
    inputs: dict[tuple[str, ...], dict[str, float]] = {}
    for outcome in result.models.values():
        for name, value in outcome.features.items():
            feature = Feature.parse(name)
            # With several phases, a per-fraction input is the first phase's and not the structure's.
            if result.case.phases == 1 or not feature.metric.per_fraction:
                inputs.setdefault(feature.organs, {})[feature.metric.name] = value
    groups = []
    for key, organ in result.organs.items():
        fault = organ_fault(entry["organs"][key])
        stated = [text_item(codes.COMMENT, text)] if (text := statement(entry["organs"][key])) else []
        if organ.is_removed:
            groups.append(group(f"{organ.organ.label} (removed)", [key], stated, entry))
        elif organ.estimate:
            groups.append(_estimate_group(entry["organs"][key], entry))
        for roi in organ.candidates:
            structure = entry["structures"][roi]
            items = metric_items(inputs.get((key,), {}) | structure | structure.get("per_fraction", {}))
            items += [text_item(codes.WARNING, text) for text in (fault, *organ.warnings) if text] + stated
            # A stand-in is another organ, and a refused structure may be: neither is coded as this one.
            groups.append(group(roi, [key] if organ.dose and organ.how != "stand_in" else [], items, entry))
    for organs, values in inputs.items():
        if len(organs) > 1:
            there = [organ for organ in organs if result.organs[organ].roi]
            name = " + ".join(str(result.organs[organ].roi) for organ in there)
            name += "" if len(there) > 1 else " (alone)"
            sites = [organ for organ in there if result.organs[organ].how != "stand_in"]
            groups.append(group(name, sites, metric_items(values), entry))
    return groups


def covariate_items(result: Result) -> list[Attributes]:
    """A text for each known covariate."""
    given = result.covariates.items()
    return [text_item(codes.COVARIATE, f"{key} = {c.value} ({c.origin})") for key, c in given]


def _plan_groups(result: Result, entry: Entry) -> list[Attributes]:
    """A group for the plan or course, and one for each plan of a course."""
    case = result.case
    items = [number_item(codes.FRACTIONS, case.fractions, codes.NO_UNITS)] if case.fractions else []
    items += [code_item(codes.COURSE, codes.COURSES[result.course.state], CONTAINS), *covariate_items(result)]
    if case.is_ion and not case.rbe_unstated:
        items.append(text_item(codes.COMMENT, "An ion plan: every dose in this report is RBE-weighted."))
    if found := entry["proton_preselection"]:
        items.append(code_item(codes.PRESELECTION, codes.SELECTIONS[found["verdict"]], CONTAINS))
        items.append(text_item(codes.CONCLUSION, found["conclusion"]))
    groups = [group(f"Plan {case.plan_label}", [], items, entry)]
    if len(case.plans) > 1 or any(plan.delivered is not None for plan in case.plans):
        for place, plan in enumerate(case.plans, start=1):
            counts = {codes.FRACTIONS: plan.fractions, codes.DELIVERED: plan.given_fractions}
            items = [number_item(name, count, codes.NO_UNITS) for name, count in counts.items() if count]
            groups.append(group(f"Part {place}: {plan.label}", [], items, entry))
    return groups


def content(result: Result, entry: Entry, stamp: Stamp) -> Attributes:
    """The content tree of a result's SR."""
    groups = [
        group(key, each.model.organs, model_items(each, result), entry) for key, each in result.models.items()
    ]
    remarks = [text_item(codes.WARNING, warning) for warning in result.warnings]
    if not any(organ.candidates for organ in result.organs.values()):
        remarks.append(text_item(codes.WARNING, NO_ORGANS))
    if doubt := result.course.reason:
        remarks.append(text_item(codes.WARNING, explain([doubt], REPORT_REMEDIES)))
    else:
        remarks.append(text_item(codes.COMMENT, result.course.statement))
    return root([*groups, *_dose_groups(result, entry), *_plan_groups(result, entry)], remarks, stamp)
