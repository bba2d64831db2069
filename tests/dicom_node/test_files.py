"""Private folders."""

import pytest

from bridge.errors import InputError
from tests.dicom_node.support import (
    running_node,
)


def test_a_folder_that_others_use_is_not_made_private(tmp_path):
    (tmp_path / "state" / "theirs").mkdir(parents=True)
    (tmp_path / "state").chmod(0o755)
    mode = (tmp_path / "state").stat().st_mode
    with pytest.raises(InputError, match="holds other files"), running_node(tmp_path):
        pass
    assert (tmp_path / "state").stat().st_mode == mode
