import logging
import os

import pytest
from hypothesis import HealthCheck, settings

from tests.job.shop import Shop

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def plain_logging():
    """A command that runs inside a test takes over mtl's logger."""
    yield
    log = logging.getLogger("mtl")
    log.handlers, log.propagate = [], True
    log.setLevel(logging.NOTSET)


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


@pytest.fixture
def bytes_read(monkeypatch):
    """The size of each read of a stored table in this process."""
    sizes, pread = [], os.pread
    monkeypatch.setattr(os, "pread", lambda file, size, start: sizes.append(size) or pread(file, size, start))
    return sizes
