"""How `cohort` grows with the number of synthetic cases: `python -m benchmarks.cohort`."""

import json
import tempfile
from pathlib import Path

import click

from benchmarks.common import PRODUCT, run_process, show
from bridge.synthetic import head_and_neck


@click.command(help=__doc__)
@click.option("--cases", type=click.IntRange(min=4), default=1000, help="The most; each takes 1 MB of disk.")
@click.option(
    "--workers", type=click.IntRange(min=1), default=1, help="With 1, the figures cover all the work."
)
def main(cases, workers):
    rows, written = [], 0
    with tempfile.TemporaryDirectory() as folder:
        exports = Path(folder, "exports")
        for count in (cases // 4, cases // 2, cases):
            for index in range(written, count):
                head_and_neck(f"SYNTHETIC-{index:05}", seed=index).write(exports / f"{index:05}")
            written = count
            command = [
                *PRODUCT,
                "cohort",
                exports,
                "--out",
                Path(folder, f"{count}.csv"),
                "--workers",
                workers,
            ]
            run, again = (run_process([*command, "--json"]) for _ in range(2))
            assert json.loads(run.output)["rows"] == json.loads(again.output)["resumed"] == count
            rows.append(
                [
                    count,
                    run.seconds,
                    run.cpu_seconds,
                    1000 * run.cpu_seconds / count,
                    run.peak_mb,
                    again.cpu_seconds,
                ]
            )
    show(
        "Nine organs for each case",
        ["Cases", "Seconds", "CPU seconds", "CPU ms a case", "Peak MB", "CPU seconds, run again"],
        rows,
    )


if __name__ == "__main__":
    main()
