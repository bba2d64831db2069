"""What the tests of every area share."""

import os

import pytest


def need(condition, reason):
    """Skip where something outside the project is absent, except in CI, which installs it all."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
