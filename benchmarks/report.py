"""What every benchmark shares: choosing parts, finding the data, and printing tables."""

import argparse
import json
import os
import platform
import re
import signal
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from fogsieve.service.cores import cores

Rows = list[dict]
RESULTS = Path("build/benchmarks")
SETS = ("cifar100", "ucmerced21", "grocery81")


def datasets() -> Path:
    if not (folder := os.environ.get("FOGSIEVE_DATASETS")):
        sys.exit("set FOGSIEVE_DATASETS to the folder that holds NAME/{train,test}/CLASS/FILE")
    return Path(folder)


def markdown(rows: Rows) -> str:
    header = list(dict.fromkeys(column for row in rows for column in row))
    lines = [header, ["---"] * len(header), *([row.get(c, "") for c in header] for row in rows)]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{name[1] if name else platform.machine()}, {cores()} cores"


def run(name: str, parts: Mapping[str, Callable[[], Rows]], usual: Iterable[str] = ()) -> None:
    """Measure the parts named on the command line, or else the `usual` ones, or else all."""
    parser = argparse.ArgumentParser(f"python -m benchmarks.{name}")
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    chosen = parser.parse_args().parts or usual or parts
    if unknown := set(chosen) - set(parts):
        parser.error(f"there is no part {unknown.pop()!r}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that children are ended too
    RESULTS.mkdir(parents=True, exist_ok=True)
    print(f"## {name}: {hardware()}")
    for part in chosen:
        rows = parts[part]()
        print(f"\n### {part}\n\n{markdown(rows)}", flush=True)
        result = {"hardware": hardware(), "rows": rows}
        (RESULTS / f"{name}-{part}.json").write_text(json.dumps(result, indent=1))
