"""Results as Markdown, and the machine that gave them."""

import platform
import re
from pathlib import Path

from fogsieve.cores import cores


def markdown(rows: list[dict]) -> str:
    header = list(dict.fromkeys(column for row in rows for column in row))
    lines = [header, ["---"] * len(header), *([row.get(c, "") for c in header] for row in rows)]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{name[1] if name else platform.machine()}, {cores()} cores"
