"""The dashboards' queries, run against the stack's Prometheus as Grafana would send them."""

import json
import math
from string import Template

from pytest import approx

from tests.deploy.stack import ROOT, get

PROMETHEUS = "http://127.0.0.1:9090"
DASHBOARDS = ROOT / "deploy/grafana/dashboards"


def query(promql) -> list[dict]:
    return get(PROMETHEUS, "/api/v1/query", params={"query": promql}).json()["data"]["result"]


def shown(dashboard, **chosen) -> dict[tuple[str, str], list[float]]:
    """The numbers that each query gives now, by panel title and legend."""
    model = json.loads((DASHBOARDS / f"{dashboard}.json").read_text())
    variables = {
        variable["name"]: variable.get("allValue") or variable["current"]["value"]
        for variable in model["templating"]["list"]
    }
    values = {}
    for panel in model["panels"]:
        for target in panel["targets"]:
            results = query(Template(target["expr"]).substitute(variables | chosen))
            numbers = [float(result["value"][1]) for result in results]
            values[panel["title"], target["legendFormat"]] = list(filter(math.isfinite, numbers))
    return values


def assert_savings_match(nodes, **chosen):
    """The savings dashboard against the sum of these nodes' own status."""
    savings = shown("savings", price="1e6", **chosen)
    statuses = [get(url, "/v1/status").json() for url in nodes]

    def total(group, name):
        return sum(status[group][name] for status in statuses)

    def figure(title):
        (value,) = savings[title, title]
        return value

    def stage(legend):
        (value,) = savings["Bytes at each stage", legend]
        return value

    files, vectors = total("bytes", "uploaded"), total("bytes", "float32")
    assert (stage("Image files"), stage("Float32 vectors")) == (files, vectors)
    assert vectors >= stage("After SEA") >= stage("After the coreset") > stage("Encoded") > 0
    sent, received = stage("Sent up"), stage("Received")
    # A report can't count itself, and more may have followed it.
    assert sent == approx(total("bytes", "sent"), abs=4000)
    assert received == approx(total("bytes", "received"), abs=4000)
    assert figure("Ratio to the image files") == approx(files / (sent + received))
    assert figure("Ratio to float32 vectors") == approx(vectors / (sent + received))
    assert savings["Ratio to the bytes sent up", "Image files"] == approx([files / sent])
    assert figure("Money saved") == approx((files - sent - received) / 1000)
    assert figure("Samples retained") == approx(
        total("images", "retained") / total("images", "accepted")
    )


def replica_test() -> dict:
    """For promtool: two replicas of one node's counts, labelled as the Prometheus operator does."""
    series = {
        'bytes_total{stage="uploaded",': 5e9,
        'link_bytes_total{direction="sent",': 1e9,
        "cameras_online{": 3,
        "node_online{": 1,
    }
    expected = {"Money saved": 40, "Cameras online": 3, "Nodes online": 1}
    variables = {"node": ".*", "price": 10}
    return {
        "tests": [
            {
                "input_series": [
                    {
                        "series": f'fogsieve_{name}node="barn",instance="{pod}",pod="{pod}"}}',
                        "values": str(value),
                    }
                    for name, value in series.items()
                    for pod in "ab"
                ],
                "promql_expr_test": [
                    {
                        "expr": Template(panel["targets"][0]["expr"]).substitute(variables),
                        "exp_samples": [{"labels": "{}", "value": expected[panel["title"]]}],
                    }
                    for file in DASHBOARDS.iterdir()
                    for panel in json.loads(file.read_text())["panels"]
                    if panel["title"] in expected
                ],
            }
        ]
    }
