import subprocess

import pytest


@pytest.fixture
def pages(program):
    """A PDF's text by page, as poppler reads it, with each run of white space as one space."""

    def read(pdf):
        command = [program("pdftotext"), "-raw", "-enc", "UTF-8", "-", "-"]
        text = subprocess.run(command, input=pdf, capture_output=True, check=True).stdout.decode()
        return [" ".join(page.split()) for page in text.split("\f")[:-1]]

    return read
