from tests.fleet import eventually
from tests.pictures import class_files, pictures, write_folder


def test_renaming_merging_and_deleting(fogsieve, fleet):
    fleet.node.teach({kind: pictures(kind, 3) for kind in ("cat", "dog", "owl", "a/b?")})

    assert fogsieve("rename", "CAT", "kitten").code == 0
    assert ["kitten", "3", "3", "cat"] in map(str.split, fogsieve("classes").out.splitlines())
    assert "did you mean 'kitten'" in fogsieve("delete", "kiten", "--yes").err
    assert fogsieve("merge", "dog", "kitten", typed="y\n").code == 0
    assert fogsieve("delete", "dog", "--yes").code == 1  # must not reach kitten by its alias
    assert fogsieve("delete", "a/b?", "--yes").code == 0

    assert fleet.server.images() == {"kitten": 6, "owl": 3}
    eventually(lambda: sorted(fleet.node.head()["labels"]) == ["kitten", "owl"])


def test_nothing_is_destroyed_without_a_yes(fogsieve, fleet):
    fleet.node.teach({"cat": pictures("cat", 2), "dog": pictures("dog", 2)})
    latest = fogsieve("rounds", "--json").json()[0]["id"]
    for line in (
        "delete cat",
        "merge cat dog",
        f"drop-round {latest}",
        "drop-node node",
        "revoke node",
    ):
        for typed in ("", "\n", "n\n"):
            ran = fogsieve(*line.split(), typed=typed)
            assert ran.code == 1
            assert "--yes" in ran.err
    assert fleet.server.images() == {"cat": 2, "dog": 2}
    assert "online" in fogsieve("nodes").out


def test_undoing_a_bad_round(fogsieve, fleet, tmp_path):
    good = fleet.node.teach({"cat": pictures("cat", 3)})["head"]
    fleet.node.teach({"bad": pictures("bad", 3)})

    assert fogsieve("rollback", good).code == 0
    eventually(lambda: fleet.node.head()["labels"] == ["cat"])
    (current,) = (line for line in fogsieve("heads").out.splitlines() if "current" in line)
    assert current.split()[0] == str(good)
    assert "fogsieve release" in fogsieve("status").out
    assert "held" in fogsieve("learn", write_folder(tmp_path, class_files(["dog"], 2))).out

    (bad,) = (line for line in fogsieve("rounds").out.splitlines() if line.endswith("bad"))
    assert "only after `fogsieve release`" in fogsieve("drop-round", bad.split()[0], "--yes").out
    assert "Every node gets the new head" in fogsieve("release").out
    eventually(lambda: sorted(fleet.node.head()["labels"]) == ["cat", "dog"])

    assert fogsieve("drop-node", "node", "--yes").code == 0
    assert fogsieve("classes", "--json").json() == []


def test_quality_says_where_there_is_too_little_data(fogsieve, fleet):
    for number, start in ((10, 0), (2, 10)):
        fleet.node.teach({kind: pictures(kind, number, start) for kind in ("cat", "dog")})
    eventually(lambda: fogsieve("quality", "--json").json()["uploads"]["samples"])
    for where in ([], ["--fog", fleet.node.url]):
        overall = next(x for x in fogsieve("quality", *where).out.splitlines() if "(all)" in x)
        assert "100.0%" in overall
        assert "too little data" in overall


def test_invite_prints_only_the_token_and_revoke_ends_it(command, own_fleet, monkeypatch):
    monkeypatch.setenv("FOGSIEVE_SERVER", own_fleet.start_server().url)
    local = command("invite", "guest")
    assert len(local.out.split()) == 1
    assert "loopback" in local.err
    remote = command("invite", "guest", "--address", "hq.example:50051")
    assert (remote.code, remote.err) == (0, "")
    assert command("revoke", "guest", "--yes").code == 0
    assert {row["name"]: row["revoked"] for row in command("nodes", "--json").json()}["guest"]
