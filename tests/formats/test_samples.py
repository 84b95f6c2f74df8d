"""Each folder here holds a server's and a node's database as a released format left them.

They were taught generated pictures, and their key and secret guard nothing.
"""

import lzma
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from fog_service.store import schema as node_schema
from fogsieve.service.database import Sqlite
from server_service.store import schema as server_schema
from tests.fleet import Node
from tests.pictures import picture

SAMPLES = sorted(file.parent for file in Path(__file__).parent.glob("*/node.db.xz"))


@pytest.fixture(params=SAMPLES, ids=lambda sample: sample.name)
def stored(request, tmp_path):
    for name in ("server", "node"):
        (tmp_path / name).mkdir()
        packed = (request.param / f"{name}.db.xz").read_bytes()
        (tmp_path / name / f"{name}.db").write_bytes(lzma.decompress(packed))
    return tmp_path


@pytest.mark.parametrize(("name", "schema"), [("server", server_schema), ("node", node_schema)])
def test_migrations_lead_to_the_present_schema(stored, name, schema):
    with closing(Sqlite(stored / name / f"{name}.db")) as db:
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
