from fogsieve import Admin
from fogsieve.feature_space import DEFAULT_BACKBONE
from tests.fleet import eventually
from tests.pictures import pictures
from tests.system.test_backbone import FAST, KINDS, answers, site, uses


def test_no_loss_is_accepted_unless_its_site_is_named(own_fleet, command):
    server, link = own_fleet.start_server(), own_fleet.relay()
    keeps = own_fleet.start_node("keeps")
    forgets = own_fleet.start_node("forgets", "--keep-pictures", "off", via=link)
    keeps.teach({"owl": pictures("owl", 4), "fox": pictures("fox", 4)})
    forgets.teach({"elk": pictures("elk", 3), "fox": pictures("fox", 2, 4)})
    admin, move = Admin(server.url), ("backbone", "fast", "--server", server.url, "--yes")

    refused = command(*move)
    assert (refused.code, "elk (3), fox (2)" in refused.out) == (1, True)
    assert "--accept-loss" in refused.err
    assert admin.backbone()["moving_to"] is None

    refused = command(*move, "--without", "keeps", "--without", "forgets")
    assert ("lacks elk, fox" in refused.out, "no model" in refused.err) == (True, True)

    # Offline, it cannot say what it lacks. The move waits, and then stops at the loss.
    link.mode = "cut"
    eventually(lambda: not site(admin, "forgets")["online"])
    admin.change_backbone("fast", wait=False)
    eventually(lambda: site(admin, "keeps")["done"] == 8)
    link.mode = "pass"
    eventually(lambda: site(admin, "forgets")["lacking"] == 5)
    eventually(lambda: "--accept-loss" in command("backbone", "--server", server.url).out)
    assert "no copy of 5" in admin.status()["warnings"][0]
    assert admin.backbone()["backbone"] == DEFAULT_BACKBONE
    assert (
        command("backbone", "--cancel", "--server", server.url, "--json").json()["moving_to"]
        is None
    )

    assert command(*move, "--accept-loss", "forgets").code == 0
    assert (uses(forgets), forgets.head()["labels"]) == (FAST, ["owl", "fox"])
    assert "lacks 5 of the pictures taught at 'forgets'" in admin.status()["warnings"][0]

    forgets.teach({"elk": pictures("elk", 3), "fox": pictures("fox", 2, 4)})
    assert answers(forgets, KINDS) == KINDS
    assert (server.images(), admin.status()["warnings"]) == ({"owl": 4, "fox": 6, "elk": 3}, [])
