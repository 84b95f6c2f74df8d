"""Moving a running fleet to another backbone, which its nodes get from their server."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from fog_service.features.backbones import default_cache, export
from fogsieve import Admin, Client, ConflictError
from fogsieve.feature_space import DEFAULT_BACKBONE, resolve
from tests.fleet import eventually
from tests.pictures import picture, pictures

FAST = resolve("fast")
KINDS = ["owl", "fox", "elk"]


@pytest.fixture
def small_cache(tmp_path):
    """A node's cache as its image has it: the default backbone, and no other."""
    export(FAST, default_cache())  # so that the server does not take its time over it
    folder = export("default", default_cache()).onnx.parent
    shutil.copytree(folder, tmp_path / "cache" / folder.name)
    return tmp_path / "cache"


def uses(node):
    return node.status()["backbone"]


def site(admin, name):
    return next(each for each in admin.backbone()["sites"] if each["name"] == name)


def answers(node, kinds):
    return node.predict([picture(kind, 99) for kind in kinds])


@pytest.mark.long
@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_move_keeps_everything_through_kills_and_can_be_taken_back(
    own_fleet, small_cache, database, request
):
    shared = []
    if database == "postgresql":
        shared = ["--database-url", request.getfixturevalue("new_postgres_database")()]
    server = own_fleet.start_server("--backbone", "default", *shared)
    # With replicas, the operator talks to one and the nodes to the other.
    admin = Admin((own_fleet.start_server(*shared, name="second") if shared else server).url)
    slow, cut = own_fleet.relay(rate=1_500_000), own_fleet.relay()
    north = own_fleet.start_node("north", "--cache", small_cache, via=slow)
    south = own_fleet.start_node("south", "--cache", small_cache, via=cut)
    large = [picture("owl", seed, size=(800, 600)) for seed in range(4)]
    north.teach(
        {"owl": large + pictures("owl", 4) + pictures("fox", 2), "fx": pictures("fox", 5, 2)}
    )
    north.teach({"fx": pictures("fox", 2), "elk": pictures("elk", 6)})
    admin.drop_round(*north.teach({"oops": pictures("elk", 3)})["stored_as"])
    admin.rename("fx", "fox")
    eventually(lambda: south.head().get("labels") == KINDS)

    plan = admin.plan_backbone("fast")
    size = export(FAST, default_cache()).onnx.stat().st_size
    rows = [(s["name"], s["download"], s["work"], s["lacking"]) for s in plan["sites"]]
    assert rows == [("north", size, 21, {}), ("south", size, 0, {})]

    cut.mode, before = "cut", north.status()["bytes"]
    admin.change_backbone("fast", wait=False)
    eventually(lambda: site(admin, "north")["downloaded"])
    north.kill()
    north.start().teach({"emu": pictures("emu", 5)})
    assert answers(north, [*KINDS, "emu"]) == [*KINDS, "emu"]
    server.kill()
    server.start()
    admin.change_backbone("fast")

    eventually(lambda: uses(north) == FAST)
    assert answers(north, [*KINDS, "emu"]) == [*KINDS, "emu"]
    assert server.images() == {"owl": 8, "fox": 7, "elk": 6, "emu": 5}
    assert north.head()["aliases"] == {"fx": "fox"}
    assert slow.down < 1.3 * size
    assert north.status()["bytes"]["received"] - before["received"] < size / 20

    # A site that was not waited for keeps its old backbone and head together, and loses no lesson.
    assert (uses(south), answers(south, KINDS)) == (DEFAULT_BACKBONE, KINDS)
    south.upload("yak", pictures("yak", 5))
    south.close_round(wait=0)
    cut.mode = "pass"
    assert south.close_round(wait=120)["state"] == "learned"
    assert (uses(south), answers(south, ["yak", "emu"])) == (FAST, ["yak", "emu"])
    assert south.status()["bytes"]["backbone"] == pytest.approx(size, rel=0.02)

    server.stop()
    server.start()  # still with --backbone default
    with pytest.raises(ConflictError, match="fogsieve backbone"):
        admin.rollback(1)
    assert north.close_round()["state"] == "learned"
    assert admin.plan_backbone("default")["sites"][0]["work"] == 0
    admin.change_backbone("default")
    eventually(lambda: uses(north) == uses(south) == DEFAULT_BACKBONE)
    assert answers(north, [*KINDS, "emu", "yak"]) == [*KINDS, "emu", "yak"]

    admin.remove_old_vectors()
    eventually(lambda: not list((north.data / "backbones").iterdir()))
    assert (admin.backbone()["kept"], admin.status()["warnings"]) == ([], [])
    for service in (server, north, south):
        assert "Traceback" not in service.log.read_text()


@pytest.mark.long
def test_copies_supplied_after_a_stuck_move_keep_corrections_and_let_it_end(own_fleet, small_cache):
    server = own_fleet.start_server()
    node = own_fleet.start_node("node", "--cache", small_cache, "--keep-pictures", "off")
    owls, foxes = pictures("owl", 4), pictures("fox", 4)
    node.teach({"owl": owls + foxes[:1], "fox": foxes[1:]})
    node.teach({"fox": foxes[:1]})
    node.stop()
    admin = Admin(server.url)
    admin.change_backbone("fast", wait=False)
    node.start()
    assert "no copy of 8" in eventually(lambda: admin.backbone()["obstacle"], 120)
    admin.cancel_backbone_change()

    node.stop()
    node.start("--keep-pictures", "on")
    assert Client(node.url).add_to_inbox(owls + foxes)["duplicate"] == 8
    admin.change_backbone("fast")
    assert (uses(node), site(admin, "node")["lacking"]) == (FAST, 0)
    assert server.images() == {"owl": 4, "fox": 4}


def test_a_new_node_gets_its_backbone_over_the_link_within_its_budget(own_fleet, small_cache):
    server, link = own_fleet.start_server("--backbone", "fast"), own_fleet.relay()
    node = own_fleet.start_node("node", "--cache", small_cache, via=link, wait=False)
    node.kill()
    node.start("--join", node.token, "--daily-budget", "1MB", wait=False)
    eventually(lambda: link.down > 790_000)
    assert "getting its backbone" in node.http.get("/readyz").text
    node.stop()
    assert link.up + link.down < 850_000

    node.start().teach({kind: pictures(kind, 3) for kind in KINDS})
    assert (uses(node), answers(node, KINDS)) == (FAST, KINDS)
    assert len(list(small_cache.iterdir())) == 1  # it exported nothing itself
    assert server.get("/v1/nodes")[0]["bytes"]["received"] < 100_000


def test_a_site_that_slept_through_a_move_and_its_clearing_up_follows(own_fleet, small_cache):
    server = own_fleet.start_server("--backbone", "fast")
    sleeper = own_fleet.start_node("sleeper", "--cache", small_cache)
    sleeper.teach({kind: pictures(kind, 3) for kind in KINDS})
    sleeper.stop()
    own_fleet.start_node("awake").teach({kind: pictures(kind, 3, start=3) for kind in KINDS})
    admin = Admin(server.url)
    admin.change_backbone("default", without=["sleeper"])
    admin.remove_old_vectors()

    sleeper.start()
    eventually(lambda: uses(sleeper) == DEFAULT_BACKBONE and not admin.status()["warnings"])
    assert answers(sleeper, KINDS) == KINDS
    eventually(lambda: not list((sleeper.data / "backbones").iterdir()))
    assert len(list(small_cache.iterdir())) == 1  # it exported nothing itself
    assert "Traceback" not in sleeper.log.read_text()


def test_a_node_at_its_disk_budget_loses_no_picture_to_a_move(own_fleet):
    server, node = own_fleet.start_server(), own_fleet.start_node()
    node.teach({kind: pictures(kind, 40) for kind in KINDS})
    node.stop()
    with closing(sqlite3.connect(node.data / "node.db")) as db:
        used = "SELECT (page_count - freelist_count) * page_size"
        ((size,),) = db.execute(
            f"{used} FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
    node.start("--disk-budget", size)

    admin = Admin(server.url)
    admin.change_backbone("fast")
    assert (site(admin, "node")["done"], site(admin, "node")["lacking"]) == (120, 0)
    assert "disk budget is spent" in node.log.read_text()
    assert answers(node, KINDS) == KINDS
