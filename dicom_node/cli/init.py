"""`ntcp-bridge init`."""

from importlib.resources import files
from pathlib import Path

import click

from bridge.errors import InputError


@click.command("init")
@click.argument("file", default="ntcp-bridge.toml", type=click.Path(dir_okay=False, path_type=Path))
def command(file: Path) -> None:
    """Write a configuration that explains every key, by default to ntcp-bridge.toml."""
    if file.exists():
        raise InputError("This file exists, and was left as it is. Name another.", file)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(files("dicom_node").joinpath("example.toml").read_text("utf-8"), "utf-8")
    click.echo(f"Wrote {file}. Edit it, then run `check` and `serve` with --config {file}")
