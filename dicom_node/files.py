"""Private folders, and writes that outlive a crash."""

import errno
import os
import subprocess
import sys
from pathlib import Path

from bridge.errors import InputError


def require_unshared(folder: Path) -> None:
    """Refuse a folder that holds other people's files, since making it private would shut them out."""
    if (folder / "store" / "ff").is_dir():  # a node's own, which neither Windows nor a copy shows in its mode
        return
    if {path.name for path in folder.glob("*")} - {"lost+found"} and folder.stat().st_mode & 0o077:
        raise InputError("This folder holds other files. Set data_dir to a new or empty folder.", folder)


def make_private(folder: Path) -> None:
    """Create the folder if it is absent, and let only its owner in."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if sys.platform == "win32":
        # The owner, the system and the administrators, by their well-known SIDs.
        grants = [f"*{sid}:(OI)(CI)F" for sid in ("S-1-3-4", "S-1-5-18", "S-1-5-32-544")]
        done = subprocess.run(["icacls", folder, "/inheritance:r", "/grant:r", *grants], capture_output=True)
        if done.returncode:
            raise PermissionError(errno.EACCES, "The folder cannot be made private", str(folder))
    else:
        folder.chmod(0o700)


def write_synced(path: Path, data: bytes) -> None:
    """Write a file, and return once its content is on the disk."""
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def sync_folder(folder: Path) -> None:
    """Make new names durable. Windows, and some shares, cannot sync a folder and journal names instead."""
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):
                raise
        finally:
            os.close(descriptor)
