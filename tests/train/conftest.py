import shutil

import pytest

import etude
from benchmarks.train.__main__ import runs_of
from benchmarks.train.offices import READ_ONLY, TRAINED, errands
from etude.settings import save_settings

ENVIRONMENT = """
from benchmarks.train.offices import TRAINED, Offices, errands
offices = Offices(list(errands(TRAINED, 2, 16, "tests")))
lonely = Offices(list(errands(TRAINED, 3, 1, "tests")))
"""


@pytest.fixture(scope="session")
def _compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("offices")
    save_settings(folder, read_only=READ_ONLY, may_write=["*"])
    etude.Library(folder, "none").learn(runs_of(list(errands(TRAINED, 2, 16, "tests"))))
    return folder


@pytest.fixture
def offices(_compiled, tmp_path):
    """A library of two pipelines in the working folder, and their environment in world.py."""
    shutil.copytree(_compiled, tmp_path / ".etude")
    (tmp_path / "world.py").write_text(ENVIRONMENT)
