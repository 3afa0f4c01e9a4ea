import gc
import os
import random
import shutil
import time
from pathlib import Path

import pytest
import uvloop
from hypothesis import HealthCheck, settings

from gmaild.daemon import OBJECTS_BETWEEN_COLLECTIONS
from gmaild.intake import pull
from gmaild.runtime.clock import Clock
from gmaild.store.mail import search_index
from tests.support import spare_workers
from tests.support.clock import ManualClock
from tests.support.desk import Desk
from tests.support.postgres import Schema, Server
from tests.support.service import Service
from tests.support.world import World

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure():
    """Keeps the tests' files in memory where there is room. No test cuts the power, so syncing only costs time."""
    if Path("/dev/shm").is_dir() and shutil.disk_usage("/dev/shm").free > 4 << 30:
        os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", "/dev/shm")


def pytest_collection_finish():
    """As `gmaild run` does after start-up: the collector otherwise takes a tenth of the time."""
    gc.freeze()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)


def pytest_sessionfinish():
    spare_workers.end_all()


def pytest_asyncio_loop_factories(config, item):
    return {"uvloop": uvloop.new_event_loop}


@pytest.fixture(autouse=True)
def _seeded_jitter(monkeypatch):
    random.seed(1)
    monkeypatch.setattr(pull, "ACKNOWLEDGE_EVERY", 0.001)  # real time, which every wait for an idle daemon would take
    for name in ("GMAILD_CONFIG", "GMAILD_SHARD", *(name for name in os.environ if name.lower().endswith("_proxy"))):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
async def world(tmp_path, request, monkeypatch):
    spare_workers.reuse(monkeypatch)
    clock = ManualClock(time.time()) if request.node.get_closest_marker("starts_now") else ManualClock()
    async with World(tmp_path, clock) as made:
        yield made


@pytest.fixture
async def real_world(tmp_path):
    """On the real clock, for a daemon in another process."""
    async with World(tmp_path, Clock()) as made:
        made.use_pull()
        yield made


@pytest.fixture
async def desk():
    async with Desk() as made:
        yield made


@pytest.fixture
async def service():
    async with Service() as made:
        yield made


@pytest.fixture(scope="session")
def postgres_server():
    with Server() as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    return Schema(postgres_server)


@pytest.fixture(autouse=True)
def small_index_batches(monkeypatch):
    """So that a test with a few messages has some in the index, and some that wait."""
    monkeypatch.setattr(search_index, "BATCH_MESSAGES", 3)
