"""`ntcp-bridge outcomes`: endpoints from raw follow-up."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from bridge.cli import modelling_common as shared
from bridge.cli.common import EXISTING_FILE, finish, json_option, stacked
from bridge.cli.terminal import say

if TYPE_CHECKING:
    from bridge.modelling.outcomes import Endpoint

_table_options = stacked(
    click.argument("table", type=EXISTING_FILE),
    click.option("--out", type=shared.OUT_FILE, required=True, help="The table again, with the new columns."),
    json_option,
)


@click.group()
def command() -> None:
    """Add an endpoint to a table, and count who was excluded and why."""


@command.command("peak-grade")
@click.option(
    "--weekly",
    required=True,
    callback=shared.names,
    metavar="A,B",
    help="The weeks' columns; * stands for any text.",
)
@click.option("--baseline", default="baseline_dysphagia", show_default=True, metavar="COLUMN")
@click.option(
    "--severe",
    type=click.IntRange(1, 5),
    default=3,
    show_default=True,
    help="The lowest grade that is an event.",
)
@click.option("--name", default="severe_dysphagia", show_default=True, help="The outcome's new column.")
@_table_options
def peak(
    table: Path, weekly: list[str], baseline: str, severe: int, name: str, out: Path, as_json: bool
) -> None:
    """The peak of weekly grades, with Dean's exclusions."""
    from bridge.modelling.outcomes import peak_grade
    from bridge.modelling.table import Cohort

    _write(peak_grade(Cohort(table), weekly, baseline, severe, name), out, as_json)


@command.command()
@click.option("--before", required=True, metavar="COLUMN", help="The flow before radiotherapy.")
@click.option("--after", required=True, metavar="COLUMN", help="The later flow, in the same unit.")
@click.option(
    "--cutoff",
    type=click.FloatRange(0, 1, min_open=True),
    default=0.25,
    show_default=True,
    help="A ratio under this is an event.",
)
@click.option("--name", default="saliva_loss", show_default=True, help="The outcome's new column.")
@_table_options
def saliva(table: Path, before: str, after: str, cutoff: float, name: str, out: Path, as_json: bool) -> None:
    """The ratio of saliva flows, after over before."""
    from bridge.modelling.outcomes import saliva_ratio
    from bridge.modelling.table import Cohort

    _write(saliva_ratio(Cohort(table), before, after, cutoff, name), out, as_json)


def _write(endpoint: Endpoint, out: Path, as_json: bool) -> None:
    from bridge.modelling.columns import cohort_lines

    shared.refuse_overwriting(out, endpoint.cohort.path)
    endpoint.write(out)
    summary = endpoint.summary()
    if not as_json:
        for line in cohort_lines(summary, f"{out} (synthetic)" if summary["synthetic"] else str(out)):
            say(line)
        if gappy := summary.get("events_with_missing_weeks"):
            say(f"Events kept despite missing weeks: {gappy}.")
            say("They inflate the incidence, so calibration leaves them out.")
    finish(summary)
