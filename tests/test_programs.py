"""An outside program that cannot run counts as absent."""

import os

import pytest

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the programs here are shell scripts")

SHIM = "#!/bin/sh\necho 'pyenv: peer: command not found' >&2\nexit 127\n"
BROKEN = {"shim": SHIM, "no interpreter": "#!/absent/python\n", "not a program": "\x7fELF"}


@pytest.fixture
def on_path(tmp_path, monkeypatch):
    """Make the PATH of one folder for each script, all named peer, and return their paths."""

    def install(*scripts):
        paths = [tmp_path / str(number) / "peer" for number in range(len(scripts))]
        for path, script in zip(paths, scripts, strict=True):
            path.parent.mkdir()
            path.write_text(script)
            path.chmod(0o755)
        monkeypatch.setenv("PATH", os.pathsep.join(str(path.parent) for path in paths))
        return list(map(str, paths))

    return install


@pytest.mark.parametrize("script", BROKEN.values(), ids=BROKEN)
@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip), ("true", pytest.fail)], ids=["local", "CI"])
def test_a_program_that_cannot_run_is_absent(program, on_path, monkeypatch, script, ci, outcome):
    on_path(script)
    monkeypatch.setenv("CI", ci)
    with pytest.raises(outcome.Exception, match="peer"):
        program("peer")


@pytest.mark.parametrize("status", [0, 1], ids=["prints its version", "knows no such option"])
def test_the_first_that_runs_is_used(program, on_path, status):
    _, working, _ = on_path(SHIM, f"#!/bin/sh\nexit {status}\n", "#!/bin/sh\n")
    assert program("peer") == working


@pytest.mark.parametrize("telltale", ["qrscp", "qrscp.exe"])
def test_the_programs_of_pynetdicom_are_passed_over(program, on_path, tmp_path, telltale):
    _, independent = on_path("#!/bin/sh\n", "#!/bin/sh\n")
    (tmp_path / "0" / telltale).touch()
    assert program("peer") == independent
