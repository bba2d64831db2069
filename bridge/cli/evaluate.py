"""`ntcp-bridge evaluate`."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from typing import Any

import click

from bridge.cli.common import (
    FOLDER,
    case_options,
    clinical_options,
    clinical_source,
    finish,
    folder_name,
    given_cases,
    json_option,
    read_settings,
    settings_option,
)
from bridge.cli.remedies import REMEDIES
from bridge.cli.terminal import number, say, show_identity, show_table
from bridge.errors import InputError, InputProblem
from bridge.report.wording import (
    DISCLAIMER,
    NO_ORGANS,
    Entry,
    best_to_spare,
    covariate_text,
    dose_range,
    interval_text,
    percent,
    risk_text,
)

_ORGAN_HINT = "To choose one, give --organ ORGAN=NAME, as in --organ parotid_l=Gland1."


@click.command()
@case_options
@clinical_options
@settings_option
@click.option("--out", type=FOLDER, help="Write each plan's JSON, PDF and DICOM reports to a folder in here.")
@json_option
def command(
    given: dict[str, str],
    clinical_file: Path | None,
    organs: dict[str, str],
    settings_file: Path | None,
    out: Path | None,
    as_json: bool,
    **source: Any,
) -> None:
    """Dose metrics, NTCP and reports for each plan under PATH, a file or a folder."""
    from bridge.evaluation.evaluate import evaluate

    settings = read_settings(settings_file, organs)
    supply = clinical_source(given, clinical_file, organs, settings)
    entries: list[dict[str, Any]] = []
    problems: list[InputProblem] = []
    for found in given_cases(problems, **source):
        try:
            case, covariates, chosen = supply(found)
            result = evaluate(case, covariates, organs=chosen, settings=settings)
        except InputError as error:
            problems.append(error.problem)
            continue
        entry = result.to_dict(remedies=REMEDIES)
        if out:
            from bridge.report.bundle import build_reports

            folder = out / folder_name(case)
            build_reports(result).write(folder)
            entry["report_folder"] = str(folder)
        entries.append(entry)
        if not as_json:
            show_result(entry)
    finish({"cases": entries}, problems)


def show_result(entry: Entry) -> None:
    """Print one entry of "cases" as tables and remarks."""
    from bridge.cli.show_blocks import show
    from bridge.report import profile, summary

    show_identity(entry)
    if entry["course"]["state"] != "whole":
        show(summary.course(entry, REMEDIES))
    is_void = summary.is_void(entry)
    if not is_void and (rows := _risk_rows(entry)):
        show_table(["Toxicity", "Model", "NTCP", "Best organ to spare (points per Gy)"], rows, "llrl")
        say()
    unknown = profile.every_unknown(entry)
    gaps = summary.gaps(entry, REMEDIES, unknown) if profile.has_organs(entry) else [NO_ORGANS, _ORGAN_HINT]
    said = ["No risk is given."] if is_void else [*_remarks(entry), *gaps, profile.quiet_line([entry])]
    show([*said, profile.stated_organs(entry)])
    say()
    show([*summary.triage(entry), *summary.preselection(entry)])

    if rows := [_organ_row(o, entry) for o in entry["organs"].values() if not profile.is_undrawn(o)]:
        show_table(["Organ", "Structure", "Volume[cc]", "Mean[Gy]"], rows, "llrr")
        say()
    if covariates := entry["covariates"]:
        rows = [[key, covariate_text(c["value"]), c["origin"]] for key, c in covariates.items()]
        show_table(["Covariate", "Value", "From"], rows)
        say()
    if "report_folder" in entry:
        say(f"Reports: {entry['report_folder']}")
    show([entry["course"]["statement"] if entry["course"]["state"] == "whole" else "", DISCLAIMER])
    say()


def _risk_rows(entry: Entry) -> list[list[str]]:
    from bridge.report.profile import shown_models

    rows, named = [], set()
    for key in shown_models(entry):
        model = entry["models"][key]
        toxicity = "" if model["toxicity"] in named else entry["toxicities"][model["toxicity"]]["label"]
        named.add(model["toxicity"])
        risk = risk_text(model) + (f" ({interval_text(model)})" if interval_text(model) else "")
        best = ", ".join(f"{label} {points}" for label, points in best_to_spare(model))
        rows.append([toxicity, key, risk, best])
    return rows


def _remarks(entry: Entry) -> list[str]:
    """Each remark once, after the models that it is about."""
    from bridge.report import profile

    about, shared = defaultdict(list), profile.shared_remarks(entry, REMEDIES)
    shown = profile.shown_models(entry) or list(entry["models"])
    for key in shown:
        for remark in profile.remarks(entry["models"][key], REMEDIES):
            about[remark].append(key)
    said = [
        f"{'All models' if remark in shared or keys == shown else ', '.join(keys)}: {remark}"
        for remark, keys in about.items()
    ]
    extrapolated = defaultdict(list)
    for key, model in entry["models"].items():
        if model["ntcp_extrapolated"] is not None:
            took = " ".join(profile.extrapolation_notes(model))
            extrapolated[took].append(f"{key} {percent(model['ntcp_extrapolated'])}")
    return said + [
        f"Extrapolated, and not risks: {', '.join(values)}. {took}".strip()
        for took, values in extrapolated.items()
    ]


def _organ_row(organ: Entry, entry: Entry) -> list[str]:
    if organ["estimate"]:
        return [organ["label"], "estimated", "-", dose_range(organ["estimate"]["ranges"]["Mean[Gy]"])]
    values = entry["structures"].get(organ["roi"], {})
    name = organ["roi"] or ("removed" if organ["how"] == "removed" else "-")
    return [organ["label"], name, *(number(values.get(metric)) for metric in ("Volume[cc]", "Mean[Gy]"))]
