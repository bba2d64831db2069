"""The names of a cohort table's columns, and how a user's own columns pass into one."""

from collections.abc import Container
from typing import Any

from bridge.errors import InputError
from bridge.tables import Table, column_key

ID = "patient_id"
SYNTHETIC = "synthetic"


def dvh_column(organs: str, dose_gy: int) -> str:
    return f"{organs}.V{dose_gy}Gy[%]"


def complete_column(outcome: str) -> str:
    return f"{outcome}_complete"


def _carried(table: Table, row: int, position: int) -> str | float:
    """Decimals become numbers, so that the new table has one decimal mark. Digits stay as typed: 007."""
    cell = table.rows[row][position]
    if cell.isdigit() or not any(map(str.isdigit, cell)):
        return cell
    try:
        return table.number(row, position)
    except InputError:
        return cell


def other_cells(table: Table, taken: Container[str]) -> dict[str, list[dict[str, Any]]]:
    """Each patient's rows, less the ID and the columns whose `column_key` is taken."""
    names = [name for name in table.columns if name and column_key(name) != column_key(ID)]
    positions = {name: table.position(name) for name in names if column_key(name) not in taken}
    found: dict[str, list[dict[str, Any]]] = {}
    for row, patient_id in enumerate(table.texts(ID)):
        if patient_id:
            cells = {name: _carried(table, row, position) for name, position in positions.items()}
            found.setdefault(patient_id, []).append(cells)
    return found
