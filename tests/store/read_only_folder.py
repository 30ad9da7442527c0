"""A folder that commands cannot write to, even when the tests run as root."""

import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest


@contextmanager
def read_only(folder):
    """Yields a function that runs a command, given as one string."""
    prefix = ()
    if not os.geteuid():  # Root obeys modes only without this capability.
        if not shutil.which("setpriv"):
            pytest.skip("root needs setpriv to be bound by file modes")
        prefix = ("setpriv", "--bounding-set=-dac_override")
    subprocess.run(["chmod", "-R", "a-w", folder], check=True)
    try:
        yield lambda words: subprocess.run(
            [*prefix, "agentmem", *words.split()], capture_output=True, text=True
        )
    finally:
        subprocess.run(["chmod", "-R", "u+w", folder], check=True)
