import os
import sys
from collections import Counter

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

from tests import postgres
from tests.fleet import Fleet

sys.modules["openvino_telemetry"] = None
os.environ.setdefault("GOMP_SPINCOUNT", "10000")  # as the server does, for tests that train
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_terminal_summary(terminalreporter):
    """Ends the run with each reason for skipping, which names the command that removes it."""
    reasons = Counter(report.longrepr[2] for report in terminalreporter.stats.get("skipped", []))
    if reasons:
        terminalreporter.section("skipped", yellow=True)
    for reason, count in reasons.most_common():
        terminalreporter.line(f"{count:3} × {reason.removeprefix('Skipped: ')}")


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    """Tests run side by side, and BLAS threads that spin while they wait would waste the cores.

    The services that tests start are not limited.
    """
    with threadpool_limits(1, user_api="blas"):
        yield


@pytest.fixture(scope="session")
def running_fleet(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("fleet")) as fleet:
        fleet.start_server("--seed", 0)
        fleet.link = fleet.relay()
        fleet.node = fleet.start_node(via=fleet.link)
        yield fleet


@pytest.fixture
def fleet(running_fleet):
    """A server and one node (`.server`, `.node`, `.link`) that know no class.

    The processes are shared between tests, so totals and head versions carry on. A test that
    kills, reconfigures or adds services uses `own_fleet`.
    """
    running_fleet.link.mode = "pass"
    running_fleet.clear()
    return running_fleet


@pytest.fixture
def own_fleet(tmp_path):
    with Fleet(tmp_path) as fleet:
        yield fleet


@pytest.fixture(scope="session")
def new_postgres_database():
    with postgres.running() as new_database:
        yield new_database
