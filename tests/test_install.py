"""The product works when it is installed away from the checkout."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = ("bridge", "dicom_node", "plugin_scripts")
pytestmark = pytest.mark.full


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory, program):
    folder = tmp_path_factory.mktemp("wheel")
    run(program("git"), "clone", ROOT, "clone", cwd=folder)
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "./clone", cwd=folder)
    shutil.rmtree(folder / "clone", ignore_errors=True)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_of_the_packages(wheel, program):
    tracked = run(program("git"), "ls-tree", "-r", "--name-only", "HEAD", *PACKAGES, cwd=ROOT).splitlines()
    with zipfile.ZipFile(wheel) as archive:
        assert set(tracked) <= set(archive.namelist())


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_demo_after_installing(source, wheel, tmp_path):
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    scripts = tmp_path / "env" / ("Scripts" if sys.platform == "win32" else "bin")
    run(scripts / "pip", "install", wheel if source == "wheel" else f"git+{ROOT.as_uri()}", cwd=tmp_path)
    assert "dean2018" in run(scripts / "ntcp-bridge", "demo", "--out", "demo", cwd=tmp_path)
    assert next((tmp_path / "demo").rglob("report.pdf")).read_bytes().startswith(b"%PDF")
    assert "pass" in run(scripts / "ntcp-bridge", "commission", cwd=tmp_path).lower()
