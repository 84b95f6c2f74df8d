"""Crashes, outages, restores and full disks lose nothing, and count nothing twice."""

import os
import select
import shutil
import socket
import subprocess
from contextlib import ExitStack, suppress

import pytest

from fogsieve import limits
from tests.fleet import eventually
from tests.needs import require
from tests.pictures import picture, pictures


def test_a_node_starts_predicts_and_accepts_with_the_server_down(own_fleet):
    server, node = own_fleet.start_server(), own_fleet.start_node()
    node.teach({"owl": pictures("owl", 8), "fox": pictures("fox", 8)})
    server.kill()
    node.upload("elk", pictures("elk", 8))
    before = node.status()
    node.kill()

    node.start()
    assert node.predict([picture("fox", 99)]) == ["fox"]
    assert node.close_round(wait=0)["state"] == "queued"
    after = node.status()
    assert (after["outbox"], after["images"]["accepted"]) == (1, 24)
    assert after["bytes"]["uploaded"] == before["bytes"]["uploaded"]

    # The server comes back somewhere else, and the old token is given again.
    moved = own_fleet.relay()
    server.start()
    node.stop()
    assert node.process.returncode == 0
    node.start("--address", moved.address).stop()
    node.start("--join", node.token)
    assert node.close_round()["state"] == "learned"
    assert server.images() == {"owl": 8, "fox": 8, "elk": 8}
    assert node.status()["link"]["address"] == moved.address

    assert "another fogsieve is using" in node.twin().fails_to_start()
    assert "choose another with --port" in node.twin("--port", node.port).fails_to_start()


def test_a_parcel_whose_receipt_is_lost_counts_once(fleet):
    fleet.link.mode = "deaf"
    fleet.node.upload("owl", pictures("owl", 8))
    assert fleet.node.close_round(wait=0)["state"] == "queued"
    eventually(fleet.server.images)
    assert fleet.node.status()["outbox"] == 1

    fleet.link.mode = "pass"
    fleet.link.reset()
    assert fleet.node.close_round()["state"] == "learned"
    assert fleet.server.images() == {"owl": 8}


def test_a_black_hole_is_noticed_and_left_behind(fleet):
    fleet.link.mode = "blackhole"
    fleet.node.upload("owl", pictures("owl", 8))
    fleet.node.close_round(wait=0.5)
    fleet.link.mode = "pass"  # for new connections; the old one stays dead and open

    assert fleet.node.close_round()["state"] == "learned"
    assert fleet.server.images() == {"owl": 8}
    assert "fell silent" in fleet.node.log.read_text()


def test_a_parcel_resumes_over_a_link_that_keeps_breaking(own_fleet):
    server = own_fleet.start_server("--profile", "paper")
    link = own_fleet.relay(rate=100_000, delay=0.02)
    node = own_fleet.start_node(via=link)
    node.upload("owl", pictures("owl", 100))
    node.close_round(wait=0)
    size = node.status()["bytes"]["encoded"]

    # No one connection carries more than a third of it.
    for _ in range(10):
        start = link.up
        eventually(lambda start=start: link.up - start > size / 3 or server.images())
        link.reset()
        if server.images():
            break

    assert server.images() == {"owl": 100}
    assert link.connections >= 3
    assert link.up < 1.4 * size


@pytest.mark.long
def test_a_restored_server_gets_the_later_rounds_again(own_fleet, tmp_path):
    server = own_fleet.start_server()
    north, south = own_fleet.start_node("north"), own_fleet.start_node("south")
    north.teach({"owl": pictures("owl", 8), "oops": pictures("emu", 3)})
    backup = server.http.get("/v1/backup").content
    north.teach({"fox": pictures("fox", 8) + pictures("owl", 1)})  # with one correction
    south.teach({"elk": pictures("elk", 8)})
    server.http.delete(f"/v1/classes/{server.class_id('oops')}")
    eventually(lambda: "oops" not in north.head()["labels"])

    server.kill()
    shutil.rmtree(server.data)
    server.data.mkdir()
    (server.data / "server.db").write_bytes(backup)
    server.start()

    assert [node.close_round()["state"] for node in (north, south)] == ["learned"] * 2
    assert server.images() == {"owl": 7, "fox": 9, "elk": 8}
    eventually(lambda: north.head() == south.head())
    assert sorted(south.head()["labels"]) == ["elk", "fox", "owl"]

    # A node whose disk was wiped rejoins with its token, and the fleet's totals keep its past.
    eventually(lambda: server.status()["images"]["accepted"] == 27)
    south.kill()
    shutil.rmtree(south.data)
    south.start("--join", south.token).teach({"elk": pictures("elk", 2, start=8)})
    assert server.images() == {"owl": 7, "fox": 9, "elk": 10}
    eventually(lambda: server.status()["images"]["accepted"] == 29)

    # So does one that is restored from a copy made in the middle of a round.
    south.upload("elk", pictures("elk", 2, start=10))
    copy = shutil.copytree(south.data, tmp_path / "copy")
    south.teach({"elk": pictures("elk", 1, start=12)})
    south.kill()
    shutil.rmtree(south.data)
    copy.rename(south.data)
    south.start().teach({"elk": pictures("elk", 5, start=13)})
    assert server.images()["elk"] == 18


def test_budgets_of_disk_and_link_hold_back_and_lose_nothing(own_fleet):
    server, link = own_fleet.start_server("--profile", "paper"), own_fleet.relay()
    node = own_fleet.start_node("node", "--disk-budget", "400KB", via=link)
    node.stop()
    node.start("--daily-budget", "40KB")

    accepted = 0
    while (reply := node.post("/v1/images", pictures("owl", 20, accepted), label="owl")).is_success:
        accepted += 20
        assert accepted < 200
    assert (reply.status_code, "Retry-After" in reply.headers) == (507, True)
    assert "outbox is full" in reply.json()["detail"]

    eventually(lambda: "daily budget" in (node.close_round(wait=0)["reason"] or ""))
    node.stop()
    node.start("--daily-budget", "40KB")
    eventually(lambda: "daily budget" in (node.status()["link"]["error"] or ""))
    assert link.up + link.down == pytest.approx(40_000, rel=0.03)
    assert server.images() == {}

    node.stop()
    node.start()
    assert node.close_round()["state"] == "learned"
    node.teach({"owl": pictures("owl", 20, accepted)})
    assert server.images() == {"owl": accepted + 20}
    # The first pictures' vectors are forgotten by now, and the pictures are not.
    assert node.upload("owl", pictures("owl", 5))["duplicate"] == 5
    node.teach({"fox": pictures("owl", 5, start=5)})
    assert server.images() == {"owl": accepted + 15, "fox": 5}


@pytest.fixture
def small_disk(tmp_path):
    require(os.geteuid() == 0, "root, to mount a small disk: run `sudo make test`")
    (folder := tmp_path / "node").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder], check=True)
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_full_disk_refuses_uploads_and_the_node_recovers_by_itself(small_disk, own_fleet):
    server, node = own_fleet.start_server(), own_fleet.start_node()
    node.teach({"owl": pictures("owl", 8)})
    node.upload("fox", pictures("fox", 8))

    def fill():
        with suppress(OSError), (small_disk / "filler").open("ab") as filler:
            filler.write(bytes(16 * 2**20))

    for end in (None, node.stop, node.kill, node.kill):
        if end:
            end()
            fill()
            node.start()
        fill()
        refused = node.post("/v1/images", pictures("elk", 8), label="elk")
        assert (refused.status_code, "disk is full" in refused.json()["detail"]) == (507, True)
        assert node.predict([picture("owl", 99)]) == ["owl"]

    (small_disk / "filler").unlink()
    node.teach({"elk": pictures("elk", 8)})
    assert server.images() == {"owl": 8, "fox": 8, "elk": 8}


def test_too_many_uploads_at_once_are_told_to_come_back(fleet):
    start = (
        b"POST /v1/images HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999\r\n"
        b"Content-Type: multipart/form-data; boundary=x\r\n\r\n"
    )

    def upload():
        return fleet.node.post("/v1/images", [picture("owl")], label="owl")

    with ExitStack() as slow_clients:
        address = "127.0.0.1", fleet.node.port
        clients = [socket.create_connection(address) for _ in range(limits.REQUESTS_AT_ONCE + 1)]
        for client in clients:
            slow_clients.enter_context(client).sendall(start)
        assert fleet.node.http.get("/healthz").is_success
        # One of them is turned away, which shows that all the others have their places.
        (turned_away,), _, _ = select.select(clients, [], [], 60)
        assert turned_away.recv(12) == b"HTTP/1.1 429"
        refused = upload()
        assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
    eventually(lambda: upload().is_success)
