"""Each folder here holds a server's and a node's databases as a released format left them.

They were taught generated pictures, and their keys and secrets guard nothing. `2-site` also has
`replies.json`: what its node answered just before it was stopped.
"""

import lzma
from pathlib import Path

from fogsieve import Client
from tests.fleet import Node

FOLDER = Path(__file__).parent
PLACES = ("server/server.db", "node/node.db", "node/cameras/cameras.db", "node/inbox/inbox.db")


def unpack(sample, folder):
    for place in PLACES:
        path = folder / place
        if (packed := FOLDER / sample / f"{path.name}.xz").exists():
            path.parent.mkdir(parents=True)
            path.write_bytes(lzma.decompress(packed.read_bytes()))
    return folder


def start(fleet, *args):
    """The stored server and node, with the link cut. Gives the node, its client and the link."""
    fleet.start_server()
    link = fleet.relay()
    link.mode = "cut"
    node = Node(fleet.folder / "node", ["--address", link.address, *args])
    fleet.callback(node.stop)
    return node, Client(node.start().url), link
