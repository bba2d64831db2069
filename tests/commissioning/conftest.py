import subprocess

import pytest


@pytest.fixture
def pdf_text(program):
    def read(path):
        command = [program("pdftotext"), "-layout", path, "-"]
        return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout

    return read
