"""Finding the outside programs that tests and benchmarks use."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

# How shells, loaders and shims say that they could not start a program. The last is that of Windows.
_NOT_STARTED = (126, 127, 9009)


def find_program(name: str) -> str | None:
    """The first program of this name on the PATH that runs, or None.

    The storescu and storescp that pynetdicom installs are no independent peers, and are passed over.
    """
    for folder in os.get_exec_path():
        if any(Path(folder).glob("qrscp*")):
            continue
        if (path := shutil.which(name, path=folder)) and _runs(path):
            return path
    return None


@cache
def _runs(path: str) -> bool:
    """Whether it starts. One that does not know the option has started too."""
    try:
        done = subprocess.run([path, "--version"], input=b"", capture_output=True, timeout=30, check=False)
    except subprocess.TimeoutExpired:
        return True
    except OSError:
        return False
    return done.returncode not in _NOT_STARTED
