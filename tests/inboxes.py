"""For tests that share a node."""


def empty_inbox(node):
    ids = [item["id"] for item in node.get("/v1/inbox?limit=20000")["items"]]
    node.http.post("/v1/inbox/labels", json={"labels": dict.fromkeys(ids)}).raise_for_status()
