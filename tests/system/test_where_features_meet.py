"""Cameras and the inbox, through restores, drops, moves and deletions."""

import shutil
from concurrent.futures import ThreadPoolExecutor, wait

import psutil
import pytest

from fogsieve import Admin, Client
from tests.cameras import LEFT, jpeg, lessons, scene
from tests.fleet import eventually
from tests.inboxes import empty_inbox
from tests.pictures import drawing, encode, pictures


def gate(client):
    return client.cameras()[0]["regions"]["gate"]


def test_a_regions_list_outlasts_a_restore_that_numbers_the_classes_anew(own_fleet):
    server, node, other = (own_fleet.start_server(), *map(own_fleet.start_node, ("node", "other")))
    backup, client = server.http.get("/v1/backup").content, Client(node.url)
    node.teach(lessons("open", "shut"))
    other.teach({"owl": pictures("owl", 3), "fox": pictures("fox", 3)})
    client.set_camera("door", regions={"gate": {"box": LEFT, "classes": ["open", "shut"]}})
    client.post_frame("door", jpeg(scene("open")))
    old_id = server.class_id("open")

    node.stop()
    server.kill()
    shutil.rmtree(server.data)
    server.data.mkdir()
    (server.data / "server.db").write_bytes(backup)
    server.start()
    assert other.close_round()["state"] == node.start().close_round()["state"] == "learned"
    assert server.class_id("open") != old_id
    eventually(
        lambda: (gate(client)["classes"], gate(client)["label"]) == (["open", "shut"], "open")
    )


def test_a_dropped_rounds_pictures_wait_again_and_its_class_leaves_the_list(fleet):
    client = Client(fleet.node.url)
    empty_inbox(fleet.node)
    client.set_camera("slip", regions={"gate": {"box": LEFT, "classes": ["shut"]}})
    try:
        client.post_frame("slip", jpeg(scene("open")))
        client.add_to_inbox(pictures("emu", 2, start=900))
        before = {item["id"]: client.inbox_picture(item["id"]) for item in client.inbox()["items"]}
        client.label_inbox(dict.fromkeys(before, "oops"))
        client.post_frame("slip", jpeg(scene("shut")))
        client.teach_region("slip", "gate", "opne")
        client.post_frame("slip", jpeg(scene("ajar")))
        client.teach_region("slip", "gate", "shut")  # which the user listed, and so must stay
        (number,) = client.close_round()["stored_as"]
        assert (len(before), gate(client)["classes"]) == (3, ["shut", "oops", "opne"])

        Admin(fleet.server.url).drop_round(number)
        eventually(lambda: gate(client)["classes"] == ["shut"])
        assert all(client.inbox_picture(id) == picture for id, picture in before.items())
        assert client.label_inbox(dict.fromkeys(before, "emu"))["accepted"] == 3
    finally:
        client.remove_camera("slip")


@pytest.mark.long
@pytest.mark.parametrize("keep", ["on", "off"])
def test_a_camera_that_posts_keeps_its_state_through_a_restart_and_a_move(own_fleet, keep):
    server, teacher = own_fleet.start_server(), own_fleet.start_node("teacher")
    node, admin = own_fleet.start_node("node", "--keep-pictures", keep), Admin(server.url)
    teacher.teach(lessons("open", "shut"))
    client = Client(node.url)
    eventually(node.head)
    client.set_camera("door", regions={"gate": {"box": LEFT}})
    client.post_frame("door", jpeg(scene("open")))
    node.stop()
    node.start()
    admin.change_backbone("fast")
    admin.rename("open", "wide")
    eventually(lambda: gate(client)["label"] == "wide")
    assert "small" in client.status()["backbone"]
    assert [event["label"] for event in client.events()] == ["open", "wide"]
    assert (client.events()[-1]["head"] == node.head()["version"]) == (keep == "on")


def test_a_password_leaves_the_disk_with_its_source(fleet):
    client, source = Client(fleet.node.url), "http://admin:{}@127.0.0.1:9/still.jpg"

    def on_disk(text):
        files = (file for file in fleet.node.data.rglob("*") if file.is_file())
        return any(text.encode() in file.read_bytes() for file in files)

    client.set_camera("shed", source.format("first-password"))
    assert on_disk("first-password")
    client.set_camera("shed", source.format("second-password"))
    assert (on_disk("first-password"), on_disk("second-password")) == (False, True)
    client.remove_camera("shed")
    assert not on_disk("second-password")


@pytest.mark.long
def test_many_large_regions_of_a_4k_frame_take_bounded_memory(own_fleet):
    own_fleet.start_server()
    node = own_fleet.start_node()
    client, process = Client(node.url), psutil.Process(node.process.pid)
    client.set_camera("lot", regions={str(n): {"box": [n / 9999, 0, 1, 1]} for n in range(256)})
    usual = peak = process.memory_info().rss
    frame = encode(drawing("owl", size=(96, 54)).resize((3840, 2160)), "JPEG")
    with ThreadPoolExecutor() as pool:
        posting = pool.submit(client.post_frame, "lot", frame)
        while not wait([posting], 0.02).done:
            peak = max(peak, process.memory_info().rss)
    assert len(posting.result()["regions"]) == 256
    assert peak - usual < 600 * 2**20
