from fogsieve import limits
from tests.pictures import picture, pictures, zipped


def test_a_reply_that_would_be_huge_is_refused_before_any_work(fleet):
    node, classes = fleet.node, 51
    node.teach({f"class {kind}": pictures(kind, 1) for kind in range(classes)})
    tiny = picture("cat", size=(1, 1), format="PNG")
    archive = zipped({f"{n}.png": tiny for n in range(limits.REPLY_GUESSES // classes + 1)})
    before = node.status()["images"]["predicted"]

    refusal = node.post("/v1/predict?top=5000", [archive])
    assert (refusal.status_code, "lower `top`" in refusal.text) == (413, True)
    assert node.status()["images"]["predicted"] == before

    results = node.post("/v1/predict?top=5000", [tiny] * 50).json()["results"]
    assert [len(result["top"]) for result in results] == [classes] * 50
