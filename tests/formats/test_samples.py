"""Each folder here holds a server's and a node's databases as a released format left them.

They were taught generated pictures, and their key and secret guard nothing.
"""

import lzma
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from fog_service.inbox import schema as inbox_schema
from fog_service.store import camera_schema
from fog_service.store import schema as node_schema
from fogsieve import Client
from fogsieve.service.database import Sqlite
from server_service.store import schema as server_schema
from tests.fleet import Node
from tests.pictures import picture

SAMPLES = sorted(file.parent for file in Path(__file__).parent.glob("*/node.db.xz"))
DATABASES = {
    "server/server.db": server_schema,
    "node/node.db": node_schema,
    "node/cameras/cameras.db": camera_schema,
    "node/inbox/inbox.db": inbox_schema,
}


@pytest.fixture(params=SAMPLES, ids=lambda sample: sample.name)
def stored(request, tmp_path):
    for place in DATABASES:
        path = tmp_path / place
        if (packed := request.param / f"{path.name}.xz").exists():
            path.parent.mkdir()
            path.write_bytes(lzma.decompress(packed.read_bytes()))
    return tmp_path


@pytest.mark.parametrize("place", DATABASES)
def test_migrations_lead_to_the_present_schema(stored, place):
    schema = DATABASES[place]
    with closing(Sqlite(stored / place)) as db:
        db.migrate(schema.FORMAT)
        with db.read() as connection:
            assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_a_stored_fleet_carries_on_where_it_stopped(stored, own_fleet):
    """The node has a parcel of 2 elks in its outbox, and an owl in its open round."""
    server = own_fleet.start_server()
    assert server.images() == {"owl": 3, "Red fox": 3}
    link = own_fleet.relay()
    link.mode = "cut"
    node = Node(stored / "node", ["--address", link.address])
    own_fleet.callback(node.stop)
    assert node.start().predict([picture("fox", 9)]) == ["Red fox"]
    assert node.status()["images"]["accepted"] == 9

    link.mode = "pass"
    assert node.close_round()["state"] == "learned"
    assert server.images() == {"owl": 4, "Red fox": 3, "elk": 2}
    assert node.predict([picture("elk", 9)]) == ["elk"]


@pytest.mark.parametrize("stored", SAMPLES[1:], indirect=True, ids=lambda sample: sample.name)
def test_a_stored_node_has_its_camera_its_event_and_its_copies(stored, own_fleet):
    own_fleet.start_server()
    link = own_fleet.relay()
    link.mode = "cut"
    node = Node(stored / "node", ["--address", link.address])
    own_fleet.callback(node.stop)
    client = Client(node.start().url)

    (camera,) = client.cameras()
    perch = camera["regions"]["perch"]
    assert (camera["name"], perch["label"], perch["classes"]) == ("yard", "owl", ["owl", "Red fox"])
    assert [(event["region"], event["label"]) for event in client.events()] == [("perch", "owl")]
    foxes = [client.picture(each["id"]) for each in client.pictures("Red fox")]
    assert node.predict(foxes) == ["Red fox"] * 3
