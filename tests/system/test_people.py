"""Ordinary human acts lose nothing: slips, busy sites, restored nodes and cloned ones."""

import shutil
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from fogsieve import Admin, Client, NotFoundError
from fogsieve.link import messages
from fogsieve.link.tokens import from_token
from fogsieve.v1 import link_pb2 as pb
from fogsieve.v1.link_pb2_grpc import LinkStub
from tests.fleet import Node, eventually, warnings_of
from tests.pictures import picture, pictures


@pytest.fixture
def client(fleet):
    with Client(fleet.node.url) as client:
        yield client


@pytest.fixture
def admin(fleet):
    with Admin(fleet.server.url) as admin:
        yield admin


def go_offline(fleet):
    fleet.link.mode = "cut"
    eventually(lambda: not fleet.node.status()["link"]["connected"])


def test_dropping_a_slip_puts_the_earlier_labels_back(fleet, client, admin):
    five = pictures("solo", 5)
    client.learn(pictures("fox", 5), "fox")
    client.learn(five, "solo")
    before = admin.classes()

    slip = client.learn(five, "Plum")
    assert (slip["moved"], fleet.server.images()) == ({"solo": 5}, {"fox": 5, "Plum": 5})
    (warning,) = warnings_of(slip)
    assert "5 pictures out of 'solo'" in warning
    assert warning.endswith(f"fogsieve drop-round {admin.rounds()[0]['id']}")

    go_offline(fleet)
    admin.drop_round(*slip["stored_as"])
    assert admin.classes() == before
    fleet.link.mode = "pass"
    eventually(lambda: fleet.node.predict(five) == ["solo"] * 5)
    assert client.upload(five, "solo")["duplicate"] == 5


def test_an_id_used_again_stands_for_the_new_lesson_alone(fleet):
    def lesson(label):
        files = [("files", file) for file in pictures("lynx", 4)]
        fleet.node.http.post("/v1/images?round=job", files=files, data={"label": label})
        return fleet.node.http.post("/v1/rounds?round=job&wait=120", timeout=None).json()

    first, slip = lesson("lynx"), lesson("slip")
    (number,) = slip["stored_as"]
    assert (slip["created"], [number] != first["stored_as"]) == (["slip"], True)
    assert warnings_of(slip)[0].endswith(f"back: fogsieve drop-round {number}")


def test_each_client_hears_of_its_own_round_and_cuts_no_other(fleet, client, admin):
    client.learn(pictures("owl", 3), "scratch")
    open_round = fleet.node.upload("steady", pictures("yak", 3))["round"]
    both = threading.Barrier(2)

    def learn(kind, label):
        with Client(fleet.node.url) as own:
            return own.learn(pictures(kind, 3), label, progress=lambda _: both.wait(60))

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(learn, ["fox", "elk"], ["fox", "scrach"])

    assert (first["state"], first["created"], warnings_of(first)) == ("learned", ["fox"], [])
    assert (second["created"], len(warnings_of(second))) == (["scrach"], 1)
    assert client.wait_for(open_round, wait=0)["state"] == "open"
    assert client.close_round()["created"] == ["steady"]
    assert client.wait_for(first["round"])["created"] == ["fox"]
    assert len(admin.rounds()) == 4
    with pytest.raises(NotFoundError, match="no round"):
        client.wait_for("never")


def test_a_round_is_learned_while_others_keep_arriving_over_a_slow_link(fleet, client):
    done = threading.Event()

    def keep_teaching():
        for seed in range(10_000):
            fleet.node.upload(f"steady {seed % 20}", [picture("yak", seed)])
            fleet.node.close_round(wait=0)
            if done.wait(0.3):
                return

    client.learn(pictures("owl", 3), "owl")
    fleet.link.delay = 0.25
    with ThreadPoolExecutor() as pool:
        steady = pool.submit(keep_teaching)
        try:
            lesson = client.learn(pictures("fox", 3), "fox", wait=120)
        finally:
            done.set()
            fleet.link.delay = 0
    steady.result()
    assert (lesson["state"], lesson["created"]) == ("learned", ["fox"])


@pytest.mark.parametrize("start", [0, 5], ids=["the same pictures", "others"])
def test_a_class_deleted_behind_a_nodes_back_can_be_taught_and_all_are_told(
    fleet, client, admin, start
):
    client.learn(pictures("owl", 5) + pictures("fox", 5), ["owl"] * 5 + ["fox"] * 5)
    go_offline(fleet)
    admin.delete("owl")
    queued = client.learn(pictures("owl", 5, start), "owl", wait=0)
    assert queued["state"] == "queued"

    fleet.link.mode = "pass"
    reply = fleet.node.get(f"/v1/rounds/{queued['round']}?wait=60")

    assert (reply["state"], reply["created"]) == ("learned", ["owl"])
    assert fleet.server.images() == {"fox": 5, "owl": 5}
    assert "brought it back" in reply["warnings"][0]
    (warning,) = admin.status()["warnings"]
    assert "The deleted class 'owl' is back" in warning

    admin.delete("owl")
    eventually(lambda: fleet.node.head()["labels"] == ["fox"])
    assert warnings_of(client.learn(pictures("owl", 5), "owl")) == admin.status()["warnings"] == []


def copy_of(node, to):
    node.stop()
    shutil.copytree(node.data, to)
    node.start()
    return to


def restore(node, copy):
    node.kill()
    shutil.rmtree(node.data)
    shutil.copytree(copy, node.data)
    return node.start()


def test_a_restored_node_undoes_nothing_and_counts_nothing_twice(own_fleet, tmp_path):
    server, link = own_fleet.start_server(), own_fleet.relay()
    node = own_fleet.start_node(via=link)
    twelve, later = pictures("owl", 6) + pictures("fox", 5) + pictures("elk", 1), pictures("emu", 4)
    node.teach({"owl": twelve, "yak": pictures("yak", 3)})
    copy = copy_of(node, tmp_path / "copy")
    node.teach({"fox": twelve[6:11], "emu": later})
    Admin(server.url).delete("yak")
    eventually(lambda: "yak" not in node.head()["labels"])

    link.mode = "cut"
    restore(node, copy).upload("elk", twelve[11:])
    node.upload("yak", pictures("yak", 3))
    node.upload("emu", later[:2])
    link.mode = "pass"
    assert node.close_round()["state"] == "learned"

    assert server.images() == {"owl": 6, "fox": 5, "emu": 4, "elk": 1, "yak": 3}
    assert node.predict(twelve) == ["owl"] * 6 + ["fox"] * 5 + ["elk"]
    assert node.upload("emu", later)["duplicate"] == 4


def test_a_clone_is_noticed_and_loses_nothing(own_fleet, tmp_path):
    server, node = own_fleet.start_server(), own_fleet.start_node("gate")
    owls = pictures("owl", 6)
    node.teach({"owl": owls})
    clone = Node(copy_of(node, tmp_path / "clone"), [])
    own_fleet.callback(clone.stop)
    eventually(lambda: node.status()["link"]["connected"])

    clone.start().upload("fox", pictures("fox", 3) + owls[:1])
    reply = clone.close_round()
    assert (reply["state"], "fogsieve invite" in reply["reason"]) == ("refused", True)
    assert clone.predict(owls[:1]) == ["owl"]
    (warning,) = server.status()["warnings"]
    assert "'gate'" in warning and "clone" in warning
    node.teach({"elk": pictures("elk", 3)})

    clone.stop()
    assert clone.start("--join", server.invite("yard")).close_round()["state"] == "learned"
    assert server.images() == {"owl": 5, "elk": 3, "fox": 4}
    assert server.status()["warnings"] == []
    # The original hears that one of its pictures has moved, and can take it back.
    assert eventually(lambda: node.teach({"owl": owls}) and server.images()["owl"] == 6)
    assert server.images() == {"owl": 6, "elk": 3, "fox": 3}


def test_a_node_of_the_first_release_is_told_to_upgrade_and_so_is_its_operator(own_fleet):
    server = own_fleet.start_server()
    token = from_token(server.invite("old"))
    trust = grpc.ssl_channel_credentials(ssl.DER_cert_to_PEM_cert(token.certificate).encode())
    options = [
        ("grpc.ssl_target_name_override", messages.SERVER_NAME),
        ("grpc.enable_http_proxy", 0),
    ]
    with (
        grpc.secure_channel(token.address, trust, options) as channel,
        pytest.raises(grpc.RpcError) as refusal,
    ):
        next(LinkStub(channel).Sync(iter([pb.Up(hello=pb.Hello(secret=token.secret))])))
    # That release queues its rounds on this status, and shows the details.
    assert refusal.value.code() == grpc.StatusCode.ABORTED
    assert "needs upgrading" in refusal.value.details()
    assert "needs upgrading" in server.get("/v1/nodes")[0]["problem"]
    assert "needs upgrading" in server.status()["warnings"][0]

    # A node of version 0.2.0 goes on only if it hears its own protocol.
    hello = pb.Hello(secret=token.secret, protocol=2)
    with grpc.secure_channel(token.address, trust, options) as channel:
        assert next(LinkStub(channel).Sync(iter([pb.Up(hello=hello)]))).welcome.protocol == 2
