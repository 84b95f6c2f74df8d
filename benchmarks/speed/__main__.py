"""python -m benchmarks.speed [PART...]"""

import tempfile
from functools import partial

from benchmarks import report
from benchmarks.speed import accuracy, footprint, interfaces, serving
from tests.fleet import Fleet

PARTS = [
    serving.peers,
    serving.copies,
    serving.latency,
    serving.saturation,
    interfaces.interfaces,
    interfaces.formats,
    footprint.start,
    footprint.memory,
    accuracy.accuracy,
]
ON_REQUEST = [footprint.endurance]

with tempfile.TemporaryDirectory() as folder, Fleet(folder) as fleet:
    stage = serving.Stage(fleet)
    parts = {part.__name__: partial(part, stage) for part in PARTS + ON_REQUEST}
    report.run("speed", parts, usual=[part.__name__ for part in PARTS])
