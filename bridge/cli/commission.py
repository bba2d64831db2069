"""`commission`: check this installation, and write a record to sign."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bridge.cli.common import (
    EXISTING_FILE,
    FOLDER,
    case_options,
    clinical_options,
    clinical_source,
    finish,
    given_cases,
    json_option,
    read_settings,
    settings_option,
)
from bridge.cli.terminal import say, show_table
from bridge.errors import InputError, InputProblem

if TYPE_CHECKING:
    from bridge.commissioning.check import Section

# Given the settings file, the checks of the node, which the library may not import.
NodeSections = Callable[[Path | None], list["Section"]]
_POSITIVE = click.FloatRange(0, 100, min_open=True)


def command_with(node_sections: NodeSections) -> click.Command:
    """The command, whose record also holds these checks of the node."""
    assert _command.callback
    run = partial(_command.callback, node_sections)
    return click.Command("commission", callback=run, params=_command.params, help=_command.help)


@click.command()
@case_options
@click.option(
    "--dvh",
    "dvh_files",
    multiple=True,
    type=EXISTING_FILE,
    help="The planning system's exported DVHs; by default, those in the RT Dose.",
)
@click.option(
    "--mean-tolerance", type=_POSITIVE, default=0.5, show_default=True, help="For your case, in Gy."
)
@click.option(
    "--ntcp-tolerance", type=_POSITIVE, default=2.0, show_default=True, help="For your case, in points."
)
@clinical_options
@settings_option
@click.option("--out", type=FOLDER, default=".", help="The folder for the PDF; by default the current one.")
@json_option
def _command(
    node_sections: NodeSections,
    dvh_files: tuple[Path, ...],
    mean_tolerance: float,
    ntcp_tolerance: float,
    given: dict[str, str],
    clinical_file: Path | None,
    organs: dict[str, str],
    settings_file: Path | None,
    out: Path,
    as_json: bool,
    **source: Any,
) -> None:
    """Check analytic phantoms, models' worked values and the node's round trip, and write a PDF to sign.

    With a PATH, also compare each export with its planning system's DVHs, and try the estimated organs
    against those that are drawn. The status is 1 on any failure.
    """
    has_case = any(source[key] for key in ("paths", "dose", "structures"))
    if dvh_files and not has_case:
        raise click.UsageError("--dvh needs the same plan as DICOM too: give its PATH.")
    from bridge.commissioning.estimates import TALLY_HEADER, TALLY_TITLE, EstimateTrials
    from bridge.commissioning.models import model_sections, own_models, reported_models
    from bridge.commissioning.own_case import Tolerances, compare_own_case, holds_dvhs
    from bridge.commissioning.pdf import record_pdf
    from bridge.commissioning.phantoms import phantom_sections
    from bridge.commissioning.record import Record
    from bridge.inputs.dvh_files import read_dvh_file

    settings = read_settings(settings_file, organs)
    problems: list[InputProblem] = []
    own_cases, trials = [], EstimateTrials()
    if has_case:
        supply = clinical_source(given, clinical_file, organs, settings)
        exports = [case for path in dvh_files for case in read_dvh_file(path)]
        # A folder may hold hundreds of patients, so none is kept until it is known to be needed.
        count, has_dvhs = 0, False
        for case in given_cases(problems, **source):
            if not case.files:
                exports.append(case)
                continue
            count += 1
            has_dvhs = has_dvhs or holds_dvhs(case)
            try:
                trials.add(*supply(case), settings)
            except InputError as error:
                problems.append(error.problem)
        if exports and not count:
            problems.append(
                InputProblem(exports[0].sources[0].name, "These are DVHs alone. Give the plan as DICOM too.")
            )
        # DVHs are not needed where the cases serve to try the estimates.
        are_needed = bool(exports or not trials.tried)
        for case in given_cases([], **source) if are_needed or has_dvhs else ():
            if not (case.files and (are_needed or holds_dvhs(case))):
                continue
            try:
                warned, covariates, chosen = supply(case)
                own = compare_own_case(
                    warned,
                    covariates,
                    exports=exports,
                    is_alone=count == 1,
                    organs=chosen,
                    settings=settings,
                    tolerances=Tolerances(mean_tolerance, ntcp_tolerance),
                )
                own_cases.append(own)
            except InputError as error:
                problems.append(error.problem)
            problems += case.structures.refusals.values()

    record = Record(
        phantom_sections(),
        model_sections(settings),
        own_cases,
        reported_models(settings),
        own_models(settings),
        list(dict.fromkeys(problems)),
        trials,
        node_sections(settings_file),
    )
    # The time is in the name, so that an earlier, signed record is kept.
    path = out / f"commissioning-{record.created:%Y%m%d-%H%M%S}.pdf"
    out.mkdir(parents=True, exist_ok=True)
    path.write_bytes(record_pdf(record))
    if not as_json:
        rows = [
            [title, f"{sum(c.passed for c in checks)} of {len(checks)}"] for title, checks in record.parts
        ]
        rows += [[model.id, "not checked"] for model in record.unchecked_models]
        show_table(["Part", "Passed"], rows, "lr")
        say()
        if trials.tried:
            say(TALLY_TITLE)
            show_table(list(TALLY_HEADER), [tally.cells for tally in trials.tallies], "lrrrr")
            say()
        say(record.verdict, bold=True)
        for line in [*record.gaps, *record.scope]:
            say(line)
        say(f"Record: {path}")
    finish(record.to_dict() | {"pdf": str(path)}, record.failures)
