"""docker-compose.yml and docker-compose.site.yml in real containers. The tests share one stack."""

import json
from pathlib import PurePosixPath

import httpx
import pytest
import yaml

from tests.deploy.panels import PROMETHEUS, assert_savings_match, query, replica_test, shown
from tests.deploy.stack import (
    FOG,
    ROOT,
    SERVER,
    SITE,
    Stack,
    assert_recognises,
    close_round,
    docker,
    get,
    inspect,
    remote_site,
    soon,
    stored_images,
    teach,
    upload,
)
from tests.pictures import picture

pytestmark = [pytest.mark.deployment, pytest.mark.timeout(1800)]  # the first test builds


@pytest.fixture(scope="module")
def stack(images):
    with Stack("compose", "docker-compose.yml") as stack:
        stack.up()
        teach(FOG, "apple", "pear")
        yield stack


@pytest.fixture
def site(stack):
    with remote_site(stack, "server:50051") as container:
        yield container


def published(stack) -> dict[str, str]:
    """The host address that each published port is bound to."""
    return {
        binding["HostPort"]: binding["HostIp"]
        for container in stack.containers()
        for (binding,) in inspect(container)["HostConfig"]["PortBindings"].values()
    }


def test_the_node_image_is_small_and_has_no_training_libraries(images):
    assert inspect("fogsieve-fog")["Size"] <= 700e6
    script = "import pkgutil; print(*(module.name for module in pkgutil.iter_modules()))"
    modules = set(
        docker("run", "--rm", "--entrypoint=python", "fogsieve-fog", "-c", script).split()
    )
    assert "openvino" in modules
    assert not modules & {"torch", "scipy", "sklearn"}


def test_the_node_joins_by_itself_and_learns(stack):
    assert_recognises(FOG, "apple")
    assert_recognises(FOG, "pear")


@pytest.mark.parametrize("service", ["server", "fog"])
def test_commands_find_both_services_from_either_container(stack, service):
    assert "pear" in stack("exec", service, "fogsieve", "classes")
    assert json.loads(stack("exec", service, "fogsieve", "status", "--json"))


def test_nothing_runs_as_root_or_is_published_beyond_this_machine(stack):
    assert published(stack) == dict.fromkeys(["3000", "8000", "8080", "9090", "50051"], "127.0.0.1")
    for container in stack.containers():
        assert docker("exec", container, "id", "-u") != "0"


def test_replicas_are_counted_once_whatever_labels_their_scraper_adds(stack):
    test = json.dumps(replica_test()).encode()
    script = "cat > /tmp/test.yml && promtool test rules /tmp/test.yml"
    stack("exec", "-T", "prometheus", "sh", "-c", script, input=test)


def test_the_alert_rules_pass_their_tests_and_are_loaded(stack):
    stack("exec", "prometheus", "promtool", "test", "rules", "/etc/fogsieve/alerts.test.yml")
    (group,) = get(PROMETHEUS, "/api/v1/rules").json()["data"]["groups"]
    assert "FogsieveNodeSilent" in [rule["name"] for rule in group["rules"]]


def test_grafana_s_container_has_the_dashboards_and_reaches_its_data_source(stack):
    folder = ROOT / "deploy/grafana/provisioning"
    (source,) = yaml.safe_load((folder / "datasources/prometheus.yml").read_text())["datasources"]
    (provider,) = yaml.safe_load((folder / "dashboards/fogsieve.yml").read_text())["providers"]
    assert "Ready" in stack("exec", "grafana", "wget", "-qO-", source["url"] + "/-/ready")
    for name in "savings.json", "fleet.json", "cameras.json":
        path = PurePosixPath(provider["options"]["path"], name)
        panels = json.loads(stack("exec", "grafana", "cat", path))["panels"]
        assert {panel["datasource"]["uid"] for panel in panels} == {source["uid"]}


def test_the_demo_fills_every_panel(stack):
    soon(lambda: assert_savings_match([FOG]))  # a rate needs a sample from before the demo
    assert "shut → open" in stack("run", "--rm", "demo")

    def every_query_has_data():
        values = shown("savings") | shown("fleet") | shown("cameras")
        assert [name for name in values if not values[name]] == []

    soon(every_query_has_data)


def test_a_remote_site_loses_nothing_while_cut_off_and_is_counted_once(stack, site):
    teach(SITE, "plum")
    soon(lambda: assert_recognises(FOG, "plum"))

    docker("network", "disconnect", f"{stack.name}_default", site)
    assert upload(SITE, "fig") == 12
    assert close_round(SITE, wait=1) == "queued"
    assert_recognises(SITE, "apple")
    assert "fig" not in stored_images()

    docker("network", "connect", f"{stack.name}_default", site)
    assert close_round(SITE) == "learned"
    assert stored_images()["fig"] == 12
    soon(lambda: assert_recognises(FOG, "fig"))

    soon(lambda: assert_savings_match([FOG, SITE]))
    soon(lambda: assert_savings_match([SITE], node="barn"))
    assert shown("fleet")["Nodes online", "Nodes online"] == [2]


def test_a_node_starts_and_predicts_with_no_network(stack):
    stack("stop", "fog")
    volume = f"--volume={stack.name}_fog:/data"
    node = docker("run", "--detach", "--network=none", volume, "fogsieve-fog")
    try:
        soon(lambda: docker("exec", node, "python", "/opt/venv/healthcheck.py"))
        script = "cat > /tmp/a.jpg && fogsieve predict --json /tmp/a.jpg"
        reply = docker("exec", "-i", node, "sh", "-c", script, input=picture("pear", 999))
        assert json.loads(reply)["results"][0]["label"] == "pear"
    finally:
        docker("rm", "--force", node)
        stack.up()


def test_a_stop_is_clean_and_down_and_up_lose_nothing(stack):
    assert upload(FOG, "lime") == 12  # and its round stays open
    before, classes = get(FOG, "/v1/status").json(), stored_images()
    stack("stop")
    states = [inspect(container)["State"] for container in stack.containers("server", "fog")]
    assert [state["ExitCode"] for state in states] == [0, 0]
    stack("down")
    stack.up()

    after = get(FOG, "/v1/status").json()
    assert after["images"]["accepted"] == before["images"]["accepted"]
    assert after["bytes"]["sent"] >= before["bytes"]["sent"]
    assert close_round(FOG) == "learned"
    assert stored_images() == classes | {"lime": 12}
    assert_recognises(FOG, "lime")
    soon(lambda: assert_savings_match([FOG], node="local"))


def test_a_backup_restores_a_lost_volume_as_the_manual_says(stack, tmp_path):
    classes, backup = stored_images(), tmp_path / "backup.db"
    stack("exec", "server", "fogsieve", "backup", "--yes", "/data/backup.db")
    stack("cp", "server:/data/backup.db", backup)
    stack("down")
    docker("volume", "rm", f"{stack.name}_server")

    script = "cat > /data/backup.db && fogsieve restore --yes /data/backup.db"
    stack("run", "--rm", "-T", "--entrypoint=sh", "server", "-c", script, input=backup.read_bytes())
    stack.up()
    assert stored_images() == classes
    teach(FOG, "kiwi")


def test_opening_the_link_opens_nothing_else(stack):
    config = json.loads(stack("config", "--format=json", FOGSIEVE_GRPC_HOST="0.0.0.0"))
    ports = [port for service in config["services"].values() for port in service["ports"]]
    assert [port["target"] for port in ports if port["host_ip"] != "127.0.0.1"] == [50051]


@pytest.mark.parametrize("service", ["server", "fog"])
def test_rest_does_not_open_without_a_key(stack, service):
    with pytest.raises(AssertionError, match="FOGSIEVE_API_KEY"):
        stack("run", "--rm", "--no-deps", service, FOGSIEVE_REST_HOST="0.0.0.0")


def test_open_rest_needs_the_key_and_is_still_scraped(stack):
    key = "a-key/with$igns%s'and\"quotes"
    stack.up(FOGSIEVE_REST_HOST="0.0.0.0", FOGSIEVE_API_KEY=key)
    opened = {port for port, host in published(stack).items() if host != "127.0.0.1"}
    assert opened == {"8000", "8080"}
    for url in FOG, SERVER:
        assert httpx.get(url + "/v1/status").status_code == 401
        get(url, "/v1/status", headers={"Authorization": f"Bearer {key}"})

    def scraped():
        # Unlike the stored series, the list of targets holds nothing from before the restart.
        targets = get(PROMETHEUS, "/api/v1/targets").json()["data"]["activeTargets"]
        assert [target["health"] for target in targets] == ["up"]
        assert query("fogsieve_classes")

    soon(scraped)
