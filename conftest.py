"""Fixtures that the tests of every package share."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real GQA samples, which is no part of the repository."""
    folder = Path(os.environ.get("GQA_SHARED_DATA", Path(__file__).parent.parent / "shared/data"))
    if not folder.is_dir():
        pytest.skip("real GQA samples are absent: point GQA_SHARED_DATA at them")
    return folder
