"""What the benchmarks share: their options, tables, and ways to time a process."""

import compileall
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import click

from bridge.synthetic import CLINICAL
from tests.programs import find_program

CHECKOUT = Path(__file__).resolve().parents[1]
# As an installation does. With PYTHONDONTWRITEBYTECODE set, each timed process would compile its modules.
for package in ("bridge", "dicom_node"):
    compileall.compile_dir(CHECKOUT / package, quiet=1)
WARM = [sys.executable, "-m", "benchmarks.warm"]
PRODUCT = [sys.executable, "-m", "dicom_node"]
SET = [f"--set={key}={value}" for key, value in CLINICAL.items()]
# Sizes of the synthetic head and neck: as clinics export it, and with ten times the voxels and the points.
USUAL = {"grid_mm": 2.5, "slice_mm": 2.0, "points": 128}
TEN_TIMES = {"grid_mm": 2.5 / 10 ** (1 / 3), "slice_mm": 1.0, "points": 640}

data_option = click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    default=CHECKOUT.parent / "shared" / "data",
    help="The folder of reference data.",
)
repeat_option = click.option("--repeat", type=click.IntRange(min=1), default=5, help="Runs for each median.")

# A child starts with its parent's peak memory, so a bare interpreter stands between us and the command.
_WATCHER = """
import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stderr=subprocess.DEVNULL)
if hasattr(os, "wait4"):
    _, status, usage = os.wait4(child.pid, 0)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    cpu = usage.ru_utime + usage.ru_stime
else:
    status, peak, cpu = child.wait(), "nan", "nan"
print(status, time.perf_counter() - start, cpu, peak, file=sys.stderr)
"""


@dataclass(frozen=True)
class Run:
    """Processor time and peak memory are NaN on Windows."""

    seconds: float
    cpu_seconds: float
    peak_mb: float
    output: str


def run_process(command: Sequence[object], repeat: int = 1) -> Run:
    """The medians of a whole process, which must succeed."""
    runs = []
    for _ in range(repeat):
        watcher = [sys.executable, "-S", "-c", _WATCHER, *map(str, command)]
        done = subprocess.run(watcher, capture_output=True, text=True, check=True)
        status, *figures = map(float, done.stderr.split())
        if status:
            raise click.ClickException(f"{' '.join(map(str, command))} failed:\n{done.stdout[-2000:]}")
        runs.append(figures)
    seconds, cpu_seconds, peak_bytes = map(statistics.median, zip(*runs, strict=True))
    return Run(seconds, cpu_seconds, peak_bytes / 1e6, done.stdout)


def in_turn(commands: Mapping[str, Sequence[object]], repeat: int) -> dict[str, Run]:
    """The medians of whole processes that take turns, so that a change of load falls on all alike."""
    rounds = [{name: run_process(command) for name, command in commands.items()} for _ in range(repeat)]
    return {
        name: _median([vars(each[name]) for each in rounds], rounds[-1][name].output) for name in commands
    }


def warm_in_turn(commands: Mapping[str, Sequence[object]], repeat: int) -> dict[str, Run]:
    """The same for processes that stay, and answer each line of input with a line of JSON about one run.

    The first run of each is not counted.
    """
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        children = {
            name: stack.enter_context(
                subprocess.Popen(list(map(str, command)), text=True, bufsize=1, **pipes)
            )
            for name, command in commands.items()
        }
        answers: dict[str, list[str]] = {name: [] for name in commands}
        for _ in range(1 + repeat):
            for name, child in children.items():
                child.stdin.write("\n")
                answers[name].append(child.stdout.readline())
                if not answers[name][-1]:
                    raise click.ClickException(f"{' '.join(child.args)} failed.")
    return {name: _median(list(map(json.loads, lines[1:])), lines[-1]) for name, lines in answers.items()}


def _median(runs: Sequence[Mapping], output: str) -> Run:
    keys = ("seconds", "cpu_seconds", "peak_mb")
    return Run(*(statistics.median(run.get(key, float("nan")) for run in runs) for key in keys), output)


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def program(name: str) -> str:
    if path := find_program(name):
        return path
    raise click.ClickException(
        f"{name} is not installed. The peers are in the packages dcmtk and plastimatch."
    )


def show(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print a table as Markdown."""
    lines = [
        [f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in row] for row in [header, *rows]
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    click.echo(f"\n{title}\n")
    for line in lines:
        click.echo(f"| {' | '.join(cell.ljust(width) for cell, width in zip(line, widths, strict=True))} |")
