"""Writes the dashboards' JSON: python deploy/grafana/generate.py [FOLDER]"""

import sys
from pathlib import Path
from string import ascii_uppercase

from grafana_foundation_sdk.builders import (
    bargauge,
    common,
    dashboard,
    prometheus,
    stat,
    timeseries,
)
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as choice
from grafana_foundation_sdk.models import dashboard as model

SOURCE = choice.DataSourceRef(type_val="prometheus", uid="prometheus")
NODE = 'node=~"$node"'
RATIO = "suffix:×"

Panel = stat.Panel | bargauge.Panel | timeseries.Panel
Queries = dict[str, str]  # legend to PromQL


def once(series: str) -> str:
    """Every replica exports the same series, with its scraper's labels. Count each once."""
    return f"max by (node, stage, direction, le) ({series})"


def per_node(metric: str) -> str:
    return once(f"fogsieve_{metric}{{{NODE}}}")


def total(metric: str, label: str) -> str:
    return f"sum({once(f'fogsieve_{metric}_total{{{NODE}, {label}}}')})"


def size(stage: str) -> str:
    return total("bytes", f'stage="{stage}"')


def images(stage: str) -> str:
    return total("images", f'stage="{stage}"')


def link(direction: str) -> str:
    return total("link_bytes", f'direction=~"{direction}"')


def rate(series: str, by: str) -> str:
    return f"sum by ({by}) ({once(f'rate(fogsieve_{series}[$window])')})"


def node_latency(quantile: float) -> str:
    buckets = rate(f"stage_seconds_bucket{{{NODE}}}", "stage, le")
    return f"histogram_quantile({quantile}, {buckets})"


def server_latency(quantile: float) -> str:
    # Each replica times its own work, so these do add up.
    buckets = "sum by (stage, le) (rate(fogsieve_server_stage_seconds_bucket[$window]))"
    return f"histogram_quantile({quantile}, {buckets})"


def fill(panel: Panel, title: str, about: str, unit: str, queries: Queries, width: int) -> None:
    panel.title(title).description(about).unit(unit).span(width).datasource(SOURCE)
    for letter, (legend, promql) in zip(ascii_uppercase, queries.items(), strict=False):
        query = prometheus.Dataquery().ref_id(letter).expr(promql).legend_format(legend)
        panel.with_target(query.range() if isinstance(panel, timeseries.Panel) else query.instant())


def red_below(limit: float | None) -> dashboard.ThresholdsConfig:
    steps = [model.Threshold(color="blue")]
    if limit is not None:
        steps = [model.Threshold(color="red"), model.Threshold(color="green", value=limit)]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)


def latest() -> common.ReduceDataOptions:
    return common.ReduceDataOptions().calcs(["lastNotNull"])


def figure(
    title: str, about: str, unit: str, promql: str, width: int = 4, good: float | None = None
) -> Panel:
    panel = stat.Panel().height(4).thresholds(red_below(good)).reduce_options(latest())
    fill(
        panel.graph_mode(choice.BigValueGraphMode.NONE), title, about, unit, {title: promql}, width
    )
    return panel


def bars(
    title: str, about: str, unit: str, queries: Queries, width: int = 12, good: float | None = None
) -> Panel:
    panel = bargauge.Panel().height(8).min(0).thresholds(red_below(good)).reduce_options(latest())
    panel.orientation(choice.VizOrientation.HORIZONTAL)
    panel.display_mode(choice.BarGaugeDisplayMode.BASIC)
    fill(panel, title, about, unit, queries, width)
    return panel


def graph(title: str, about: str, unit: str, queries: Queries, width: int = 12) -> timeseries.Panel:
    legend = common.VizLegendOptions().show_legend(True).placement(choice.LegendPlacement.BOTTOM)
    panel = timeseries.Panel().height(8).min(0).fill_opacity(10).legend(legend)
    fill(panel, title, about, unit, queries, width)
    return panel


def board(uid: str, title: str, panels: list[Panel]) -> dashboard.Dashboard:
    nodes = dashboard.QueryVariable("node").label("Node").datasource(SOURCE)
    nodes.query("label_values(fogsieve_node_online, node)").multi(True)
    nodes.include_all(True).all_value(".*").current(model.VariableOption(True, "All", "$__all"))
    nodes.refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
    nodes.sort(model.VariableSort.ALPHABETICAL_ASC)
    # A remote node reports every four minutes, so multiples of that give even curves.
    window = dashboard.CustomVariable("window").label("Average over").values("1m,4m,20m,1h")
    window.current(model.VariableOption(True, "4m", "4m"))
    others = dashboard.DashboardLink("Dashboards").type(model.DashboardLinkType.DASHBOARDS)
    # The SDK's default hides the links in a menu.
    others.build().placement = None  # type: ignore[assignment]
    result = dashboard.Dashboard(title).uid(uid).tags(["fogsieve"]).variables([nodes, window])
    result.link(others.tags(["fogsieve"]).include_vars(True).keep_time(True))
    result.readonly().time("now-30m", "now").refresh("10s").timezone("browser")
    for number, panel in enumerate(panels, start=1):
        result.with_panel(panel.id(number))
    return result


def savings() -> dashboard.Dashboard:
    up, both = link("sent"), link("sent|received")
    files, vectors, video = size("uploaded"), size("float32"), size("video")
    panels = [
        figure(
            "Ratio to the video read",
            "The video and pictures that nodes read from cameras, over the traffic both ways.",
            RATIO, f"({video} > 0) / ({both} > 0)", good=1,
        ),
        figure(
            "Ratio to the image files",
            "The accepted files' size, over the traffic both ways. Red: the files weigh less.",
            RATIO, f"{files} / ({both} > 0)", width=5, good=1,
        ),
        figure(
            "Ratio to float32 vectors",
            "A float32 vector for every accepted image, over the traffic both ways.",
            RATIO, f"{vectors} / ({both} > 0)", width=5, good=1,
        ),
        figure(
            "Samples retained",
            "The share of accepted images whose vector was sent.",
            "percentunit", f"{images('retained')} / ({images('accepted')} > 0)", width=5,
        ),
        figure(
            "Money saved",
            "The files' size less the link's traffic both ways, at the price set above.",
            "locale", f"round(({files} - {both}) / 1e9 * $price, 0.001)", width=5, good=0,
        ),
        bars(
            "Bytes at each stage",
            "Totals since each node joined. The link's figures include TLS, framing and pings.",
            "decbytes",
            {
                "Video read": video,
                "Image files": files,
                "Float32 vectors": vectors,
                "After SEA": size("selected"),
                "After the coreset": size("retained"),
                "Encoded": size("encoded"),
                "Sent up": up,
                "Received": link("received"),
            },
        ),
        bars(
            "Ratio to the bytes sent up",
            "Each baseline over the traffic up alone. Red: the baseline is smaller.",
            RATIO,
            {
                "Image files": f"{files} / ({up} > 0)",
                "Float32 vectors": f"{vectors} / ({up} > 0)",
            },
            good=1,
        ),
        graph(
            "Link traffic",
            "As the nodes see it.",
            "Bps", {"{{direction}}": rate(f"link_bytes_total{{{NODE}}}", "direction")},
        ),
        graph(
            "Totals over time",
            "The two baselines, and what crossed the link each way.",
            "decbytes",
            {
                "Image files": files,
                "Float32 vectors": vectors,
                "Sent up": up,
                "Received": link("received"),
            },
        ),
    ]  # fmt: skip
    price = dashboard.TextBoxVariable("price").label("Price per GB").default_value("10")
    price.current(model.VariableOption(True, "10", "10"))
    return board("fogsieve-savings", "Savings", panels).with_variable(price)


def fleet() -> dashboard.Dashboard:
    online = per_node("node_online")
    stages = 'stage=~"accepted|duplicate|rejected|predicted"'
    training = 'fogsieve_server_stage_seconds_{}{{stage=~"balancing|training"}}'
    seconds, runs = (f"sum by (stage) ({training.format(part)})" for part in ("sum", "count"))
    logarithmic = common.ScaleDistributionConfig().type(choice.ScaleDistribution.LOG).log(10)
    panels = [
        figure("Nodes online", "Connected now.", "none", f"sum({online})"),
        figure("Nodes offline", "Not connected now.", "none", f"sum(1 - {online})"),
        figure("Servers", "Replicas that answer.", "none", 'sum(up{job="fogsieve"})', good=1),
        figure("Head", "The fleet's version.", "none", "max(fogsieve_head_version)"),
        figure("Classes", "In the whole fleet.", "none", "max(fogsieve_classes)"),
        figure(
            "Accuracy",
            "On what the nodes are asked to classify. Empty until there is traffic.",
            "percentunit", "max(fogsieve_accuracy_ratio)",
        ),
        graph(
            "Outbox depth", "Parcels waiting, as last reported.",
            "none", {"{{node}}": per_node("outbox_depth")}, width=8,
        ),
        graph(
            "Outbox age", "The oldest waiting parcel's, as last reported.",
            "s", {"{{node}}": per_node("outbox_age_seconds")}, width=8,
        ),
        graph(
            "Head version", "The head that each node predicts with.",
            "none", {"{{node}}": per_node("node_head_version")}, width=8,
        ),
        graph(
            "Images a second", "Uploads by outcome, and predictions.",
            "short", {"{{stage}}": rate(f"images_total{{{NODE}, {stages}}}", "stage")},
        ),
        graph(
            "Accuracy by node", "Audited by labels, or else estimated from confidence.",
            "percentunit", {"{{node}}": per_node("node_accuracy_ratio")},
        ),
        *(
            graph(
                f"Latency by stage, {name}",
                "Decode and CNN are for one image. "
                "The server's stages ignore the node filter.",
                "s",
                {"{{stage}}": node_latency(quantile), "server {{stage}}": server_latency(quantile)},
            ).scale_distribution(logarithmic).min(1e-4)
            for name, quantile in (("p50", 0.5), ("p95", 0.95))
        ),
        bars(
            "Training time", "The mean of the runs since the server started.",
            "s", {"{{stage}}": f"{seconds} / ({runs} > 0)"},
        ),
        graph(
            "Stored vectors", "In the whole fleet.", "short", {"vectors": "max(fogsieve_vectors)"}
        ),
    ]  # fmt: skip
    return board("fogsieve-fleet", "Fleet and latency", panels)


def cameras() -> dashboard.Dashboard:
    def by_node(counter: str) -> str:
        return rate(f"{counter}_total{{{NODE}}}", "node")

    online, offline = per_node("cameras_online"), per_node("cameras_offline")
    unknown, answers = by_node("region_unknown_answers"), by_node("region_answers")
    video = rate(f'bytes_total{{{NODE}, stage="video"}}', "node")
    panels = [
        figure("Cameras online", "As last reported.", "none", f"sum({online})", width=6),
        figure(
            "Cameras offline", "Those that should give pictures, and do not.",
            "none", f"sum({offline})", width=6,
        ),
        figure(
            "Nodes overloaded", "Those that look at their cameras less often than they should.",
            "none", f"sum({per_node('cameras_overloaded')})", width=6,
        ),
        figure(
            "Events", "Changes of state, since each node joined.",
            "short", f"sum({per_node('events_total')})", width=6,
        ),
        graph(
            "Cameras by node", "As last reported.",
            "none", {"{{node}} online": online, "{{node}} offline": offline},
        ),
        graph(
            "Events an hour", "Changes of a region's state.",
            "short", {"{{node}}": f"3600 * {by_node('events')}"},
        ),
        graph(
            "Unknown answers",
            "The share of regions' pictures that are unlike any class. A rise means drift.",
            "percentunit", {"{{node}}": f"{unknown} / ({answers} > 0)"},
        ),
        graph("Video read", "None of it crosses the link.", "Bps", {"{{node}}": video}),
    ]  # fmt: skip
    return board("fogsieve-cameras", "Cameras", panels)


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("dashboards")
    for build in savings, fleet, cameras:
        text = JSONEncoder(sort_keys=True, indent=2).encode(build().build())
        (folder / f"{build.__name__}.json").write_text(text + "\n")
