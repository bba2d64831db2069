"""The `ntcp-bridge` command: the library's commands and the node's, each imported only when run."""

import atexit
import gc
import glob
import io
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from bridge import __version__
from bridge.cli.common import finish
from bridge.errors import InputError

# Name: (module that defines `command`, its line in --help).
COMMANDS = {
    "demo": ("dicom_node.cli.demo", "Push a synthetic plan through a node, and show what comes back."),
    "evaluate": ("bridge.cli.evaluate", "Dose metrics, NTCP and reports for each plan found."),
    "metrics": ("bridge.cli.metrics", "Dose metrics for any structures."),
    "compare": ("bridge.cli.compare", "Delta NTCP between plans of one patient."),
    "escalate": ("bridge.cli.escalate", "How far a plan can be scaled within NTCP limits."),
    "fetch": ("dicom_node.cli.fetch", "Pull patients' RT objects from an archive."),
    "cohort": ("bridge.cli.cohort", "One table of features from many patients' exports."),
    "outcomes": ("bridge.cli.outcomes", "Endpoints from weekly grades or saliva flows."),
    "train": ("bridge.cli.train", "Fit a model on a cohort, validate it and save it."),
    "validate": ("bridge.cli.validate", "Test a model against local outcomes, and recalibrate it."),
    "study": ("bridge.cli.study", "Run the Dean or the Smith study on a cohort."),
    "synthetic-cohort": ("bridge.cli.synthetic_cohort", "Write a synthetic cohort with a known truth."),
    "commission": ("dicom_node.cli.commission", "Check this installation, and write a record to sign."),
    "phantom": ("bridge.cli.phantom", "Write a synthetic head-and-neck export."),
    "scripts": ("bridge.cli.scripts", "Copy out the RayStation and Eclipse scripts."),
    "serve": ("dicom_node.cli.serve", "Run the DICOM node."),
    "init": ("dicom_node.cli.init", "Write a commented configuration for the node."),
    "check": ("dicom_node.cli.check", "Validate that configuration, and echo each destination."),
    "status": ("dicom_node.cli.status", "What the node's cases wait for, and where their reports went."),
    "resend": ("dicom_node.cli.resend", "Send reports again, or evaluate a case again."),
    "audit": ("dicom_node.cli.audit", "What the node received, computed and sent, and who changed what."),
    "record": ("dicom_node.cli.record", "Record treated courses and their outcomes from a table."),
    "export-cohort": ("dicom_node.cli.export_cohort", "The node's treated courses as a cohort table."),
    "sign-in": ("dicom_node.cli.sign_in", "Print a link that signs you in to the worklist."),
    "credential": ("dicom_node.web.command", "Make an account or a token for the web pages and API."),
}


def _with_paths_expanded(command: click.Command, arguments: list[str]) -> list[str]:
    """Expand ~ and wildcards in paths, which the shells of Windows leave to the program."""
    takes_path = {
        name: isinstance(parameter.type, click.Path)
        for parameter in command.params
        if not getattr(parameter, "is_flag", False)
        for name in (parameter.opts if isinstance(parameter, click.Option) else [""])
    }
    expanded = []
    for before, text in zip(["", *arguments], arguments, strict=False):
        if takes_path.get(before, takes_path.get("")) and not Path(text).exists():
            path = os.path.expanduser(text)  # noqa: PTH111
            expanded += sorted(glob.glob(path, recursive=True)) or [path]  # noqa: PTH207
        else:
            expanded.append(text)
    return expanded


class LazyGroup(click.Group):
    """Imports a command only when it is run, and turns its InputError into a message and status 1."""

    def main(self, *arguments: Any, **options: Any) -> Any:
        # click would expand every argument, and so turn the label in --plan "HN*" into names of files.
        return super().main(*arguments, **options, windows_expand_args=False)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        return name, command, _with_paths_expanded(command, rest) if command and os.name == "nt" else rest

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(COMMANDS[cmd_name][0]).command if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            finish({"cases": []}, [error.problem])
        except BrokenPipeError:
            raise  # click ends quietly on this one
        except OSError as error:
            message = error.strerror or str(error)
            if isinstance(error, PermissionError):
                message += ". Check your rights to it, and close it in any other program."
            finish({"cases": []}, [InputError(message, error.filename or "").problem])


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="ntcp-bridge")
def main() -> None:
    """Head-and-neck NTCP from radiotherapy plans.

    Decision support for research and local validation; not a cleared medical device.
    """
    # Plugins that other packages install, such as telemetry, have no business with patient data.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    # Our matrices are small: BLAS threads cost more to start, and to wait for, than they gain.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage; collecting at the default rate slows a short command.
    gc.set_threshold(50_000)
    # Nor is it worth searching them at the exit, which would take a twentieth of a short command.
    atexit.register(gc.freeze)
    # Redirected output on Windows has a code page that lacks most scripts.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
