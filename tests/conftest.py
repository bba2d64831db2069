import os
import shutil
import sysconfig
from pathlib import Path

import pytest
from click.testing import CliRunner

from dicom_node.cli import main
from tests.support import need


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    need(folder.is_dir(), "the reference data is not beside the checkout")
    return folder


@pytest.fixture(scope="session")
def program():
    # pynetdicom installs its own storescu, storescp and echoscu, which are no independent peers.
    folders = [folder for folder in os.get_exec_path() if not (Path(folder) / "qrscp").exists()]
    search = os.pathsep.join(folder for folder in folders if folder != sysconfig.get_path("scripts"))

    def find(name):
        path = shutil.which(name, path=search)
        need(path, f"{name} is not installed")
        return path

    return find


@pytest.fixture
def cli():
    return lambda *args: CliRunner().invoke(main, [str(arg) for arg in args], catch_exceptions=False)
