"""`ntcp-bridge audit`."""

import json
from dataclasses import asdict
from pathlib import Path

import click

from bridge.cli.common import finish, json_option
from dicom_node.cli.options import config_option, existing_service


@click.command("audit")
@click.option(
    "--case", "case_id", type=click.IntRange(1, 2**62), help="One case, with its patient's objects and edits."
)
@click.option("--patient", "patient_id", metavar="ID", help="One patient.")
@click.option(
    "--limit", default=200, type=click.IntRange(1, 2**62), show_default=True, help="The last N entries."
)
@config_option
@json_option
def command(
    case_id: int | None, patient_id: str | None, limit: int, config_file: Path | None, as_json: bool
) -> None:
    """What the node received, computed and sent, and who changed what. Oldest first."""
    with existing_service(config_file) as service:
        entries = service.audit(case_id, patient_id, limit)[::-1]
    for entry in () if as_json else entries:
        about = {"by": entry.author, "case": entry.case_id, "patient": entry.patient_id, **entry.detail}
        facts = " ".join(f"{key}={json.dumps(value)}" for key, value in about.items() if value is not None)
        click.echo(f"{entry.time:%Y-%m-%d %H:%M:%S}  {entry.event:17}{facts}")
    finish({"audit": [asdict(entry) | {"time": entry.time.isoformat()} for entry in entries]})
