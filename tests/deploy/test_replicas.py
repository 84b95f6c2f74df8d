"""docker-compose.replicas.yml in real containers."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.deploy.panels import assert_savings_match, shown
from tests.deploy.stack import (
    FOG,
    SERVER,
    SITE,
    Stack,
    assert_recognises,
    close_round,
    docker,
    get,
    remote_site,
    soon,
    stored_images,
    teach,
    upload,
)

pytestmark = [pytest.mark.deployment, pytest.mark.timeout(1800)]  # the first test builds

FILES = "docker-compose.yml", "docker-compose.replicas.yml"
PASSWORD = "p@ss/word:100%"
LABELS = {FOG: "apple", SITE: "pear"}


@pytest.fixture
def stack(images):
    with Stack("replicas", *FILES, POSTGRES_PASSWORD=PASSWORD) as stack:
        yield stack


@contextmanager
def load(ledger):
    """Both nodes send small rounds, and `ledger` counts the images that they accept."""
    done = threading.Event()

    def feed(url, label):
        while not done.wait(0.5):
            ledger[label] += upload(url, label, count=4, start=ledger[label])
            close_round(url, wait=0)

    with ThreadPoolExecutor() as pool:
        feeders = [pool.submit(feed, url, label) for url, label in LABELS.items()]
        try:
            yield
        finally:
            done.set()
    for feeder in feeders:
        feeder.result()


def the_trainer(replicas) -> str:
    script = f"import urllib.request as r; print(r.urlopen('{SERVER}/metrics').read().decode())"
    metrics = {replica: docker("exec", replica, "python", "-c", script) for replica in replicas}
    trainers = [replica for replica in replicas if "\nfogsieve_trainer 1" in metrics[replica]]
    assert len(trainers) == 1
    return trainers[0]


def assert_new_class_reaches_both_nodes(label, ledger):
    ledger[label] += upload(SITE, label)
    close_round(SITE, wait=0)

    def both_have_it():
        for url in FOG, SITE:
            assert label in get(url, "/v1/status").json()["head"]["labels"]

    soon(both_have_it, seconds=30)


def assert_nothing_is_lost(ledger):
    assert [close_round(url) for url in (FOG, SITE)] == ["learned", "learned"]
    assert stored_images() == ledger


def test_the_fleet_outlives_its_trainer_and_a_database_restart(stack):
    stack.up()
    replicas = stack.containers("server")
    assert len(replicas) == 2
    with remote_site(stack, "balancer:50051"):
        for url, label in LABELS.items():
            teach(url, label)
        ledger = Counter(stored_images())

        with load(ledger):
            trainer = soon(lambda: the_trainer(replicas))
            docker("kill", trainer)
            assert_new_class_reaches_both_nodes("plum", ledger)
        assert_nothing_is_lost(ledger)

        docker("start", trainer)
        soon(lambda: docker("exec", trainer, "python", "/opt/venv/healthcheck.py"))
        assert the_trainer(replicas) != trainer

        with load(ledger):
            stack("restart", "postgres")
            assert_new_class_reaches_both_nodes("fig", ledger)
        assert_nothing_is_lost(ledger)
        soon(lambda: the_trainer(replicas))
        assert_recognises(FOG, "fig")

        def both_are_scraped_and_nothing_counts_twice():
            fleet = shown("fleet")
            assert fleet["Servers", "Servers"] == fleet["Nodes online", "Nodes online"] == [2]
            assert fleet["Classes", "Classes"] == [len(ledger)]
            assert_savings_match([FOG, SITE])

        soon(both_are_scraped_and_nothing_counts_twice)


def test_a_sqlite_deployment_moves_over_with_its_nodes(stack):
    single = Stack("replicas", "docker-compose.yml")
    single.up("fog")
    teach(FOG, "apple", "pear")
    token = single("exec", "fog", "cat", "/invite/token")
    single("down")

    stack("run", "--rm", "migrate")
    stack.up("fog", "balancer")
    assert soon(stored_images) == {"apple": 12, "pear": 12}
    teach(FOG, "plum")
    assert_recognises(FOG, "apple")
    assert stack("exec", "fog", "cat", "/invite/token") == token
