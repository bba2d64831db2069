"""A ledger that is damaged or lost."""

from contextlib import closing

import pytest

from bridge.errors import InputError
from dicom_node.service import DAMAGED, Service
from tests.dicom_node.support import configured, receive, until


@pytest.mark.parametrize("table", ["audit", "cases"])
def test_a_damaged_page_is_a_problem_though_the_node_has_it_in_memory(idle, export, tmp_path, table):
    service, db = idle.service, idle.service.ledger.db
    receive(idle.intake, *export.datasets)
    db.value("PRAGMA wal_checkpoint(TRUNCATE)")
    assert service.health().problems == []
    page, size = (
        db.value("SELECT rootpage FROM sqlite_master WHERE name = ?", table),
        db.value("PRAGMA page_size"),
    )
    with (tmp_path / "state" / "ledger.sqlite").open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    assert until(lambda: service.health().problems) == [DAMAGED]


@pytest.mark.parametrize("lose", [lambda path: path.write_bytes(b""), lambda path: path.unlink()])
def test_a_ledger_that_is_lost_beside_its_store_is_not_begun_afresh(idle, export, tmp_path, lose):
    receive(idle.intake, export.plan)
    idle.service.close()
    lose(tmp_path / "state" / "ledger.sqlite")
    (tmp_path / "state").chmod(0o755)  # as after a copy, and as every folder looks on Windows
    for _ in range(2):
        with pytest.raises(InputError, match="Restore data_dir"), closing(Service(configured(tmp_path))):
            pass
