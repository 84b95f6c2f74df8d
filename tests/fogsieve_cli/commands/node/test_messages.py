from tests.sites import Site


def test_a_recipient_and_a_rule_from_adding_to_removing(fogsieve):
    assert "No outlets" in fogsieve("outlets", "list").out
    assert "no such outlet" in fogsieve("outlets", "resend", "webhook").err
    assert "No recipients" in fogsieve("messages", "list").out
    with Site({"/s3cret": b""}) as site:
        url = f"json://127.0.0.1:{site.server_port}/s3cret"
        for slip in [url], [url, "me"], ["my", "phone", url], ["me", f"no{url}"]:
            refused = fogsieve("messages", "add", *slip)
            assert (refused.code, "s3cret" in refused.err) == (1, False)
        assert "by JSON, without pictures" in fogsieve("messages", "add", "me", url).out
        assert (fogsieve("messages", "test", "me").out, len(site.visits)) == ("Sent.\n", 1)
    assert "cannot be reached" in fogsieve("messages", "test", "me").err

    fogsieve("camera", "add", "shed")
    add = "messages", "rule", "shed", "frame"
    assert "such as" in fogsieve(*add, "open", "--for", "a while").err
    rule = fogsieve(*add, "--unknown", "--for", "10m", "--json").json()
    assert (rule["seconds"], rule["quiet"]) == (600, 300)
    assert "something unknown  10m  5m     everyone" in fogsieve("messages", "list").out
    assert "0 messages" in fogsieve("messages", "dismiss", "me").out
    assert fogsieve("messages", "remove-rule", rule["id"]).code == 0
    assert fogsieve("messages", "remove", "me").code == 0
    assert not any(fogsieve("messages", "list", "--json").json().values())
    fogsieve("camera", "remove", "shed")
