import logging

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
