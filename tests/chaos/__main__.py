"""python -m tests.chaos [FAULTS] [SEED]"""

import sys
import tempfile

from tests.chaos.run import run

faults, seed = map(int, [*sys.argv[1:], *["200", "0"][len(sys.argv) - 1 :]])
with tempfile.TemporaryDirectory() as folder:
    struck, images = run(folder, faults, seed)
print(*(f"{count:4} {name}" for name, count in struck.most_common()), sep="\n")
print(f"The ledger balances: each of {images} images is on the server once, and heads agree.")
print("After every move, regions' lists, inboxes and events were as they should be.")
