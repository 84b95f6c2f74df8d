"""python -m benchmarks.speed [PART...] [--json FILE]; FOGSIEVE_DATASETS names the data's folder."""

import argparse
import json
import signal
import sys
import tempfile
from pathlib import Path

from benchmarks.speed import accuracy, footprint, interfaces, serving
from benchmarks.speed.photos import datasets
from benchmarks.speed.tables import hardware, markdown
from tests.fleet import Fleet

PARTS = {
    "peers": serving.peers,
    "latency": serving.latency,
    "interfaces": interfaces.interfaces,
    "formats": interfaces.formats,
    "start": footprint.start,
    "memory": footprint.memory,
    "accuracy": accuracy.accuracy,
}
LONG_PARTS = {"endurance": footprint.endurance}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS | LONG_PARTS)}")
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS | LONG_PARTS):
        parser.error(f"there is no part {unknown.pop()!r}")
    datasets()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the peers are ended too
    results = {"hardware": hardware()}
    print(results["hardware"])
    with tempfile.TemporaryDirectory() as folder, Fleet(folder) as fleet:
        stage = serving.Stage(fleet)
        for name in options.parts or PARTS:
            print(f"measuring {name}...", file=sys.stderr)
            results[name] = (PARTS | LONG_PARTS)[name](stage)
            print(f"\n### {name}\n\n{markdown(results[name])}", flush=True)
            if options.json:
                options.json.parent.mkdir(parents=True, exist_ok=True)
                options.json.write_text(json.dumps(results, indent=1))


main()
