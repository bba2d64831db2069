"""Delivery to the output folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dicom_node.outbox import Send, Unreachable
from dicom_node.store import make_private, sync_folder, write_synced


@contextmanager
def open_folder(root: Path) -> Iterator[Send]:
    def write(name: str, files: dict[str, bytes]) -> None:
        """A result's folder appears whole, or not at all."""
        final = root / name
        folder = final if final.is_dir() else root / f".{name}.partial"
        try:
            if not root.is_dir():
                make_private(root)
            folder.mkdir(exist_ok=True)
            for file_name, data in files.items():
                if folder != final or not (final / file_name).exists():
                    write_synced(folder / file_name, data)
            sync_folder(folder)
            if folder != final:
                folder.rename(final)
                sync_folder(root)
        except OSError as error:
            raise Unreachable(f"Cannot write to {root}: {error.strerror}.") from error

    yield write
