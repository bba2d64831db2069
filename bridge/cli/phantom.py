"""`phantom`: write a synthetic export to try the product on."""

from pathlib import Path

import click

from bridge.cli.common import FOLDER, finish, json_option
from bridge.errors import InputError


@click.command("phantom")
@click.argument("folder", type=FOLDER)
@click.option("--second-plan", is_flag=True, help="Add a plan that spares the organs more.")
@click.option(
    "--sparing", type=click.FloatRange(0, 1), default=0.0, help="Lower the dose around the targets: 0 to 1."
)
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Vary the anatomy and the dose.")
@click.option("--patient-id", default="SYNTHETIC-001", show_default=True)
@click.option("--label", default="HN", show_default=True, help="The plan's label.")
@json_option
def command(
    folder: Path, second_plan: bool, sparing: float, seed: int, patient_id: str, label: str, as_json: bool
) -> None:
    """Write a synthetic head-and-neck RT Plan, Structure Set and Dose into FOLDER."""
    from pydicom import dcmread

    from bridge.synthetic import head_and_neck

    # These are common file names, and a real export must never be written over.
    for path in folder.glob("R[PSD]*.dcm"):
        if dcmread(path, force=True, specific_tags=["Manufacturer"]).get("Manufacturer") != "ntcp-bridge":
            raise InputError("This file is not from an earlier phantom. Choose an empty folder.", path)
    export = head_and_neck(patient_id, seed=seed, sparing=sparing, second_plan=second_plan, label=label)
    paths = export.write(folder)
    if not as_json:
        click.echo(f"Wrote a synthetic case to {folder}: {', '.join(path.name for path in paths)}")
    finish({"files": [str(path) for path in paths]})
