import pytest

from fog_service.classifier.answers import near_name

KNOWN = ["scratch", "dent", "shelf 1", "green-bell-pepper", "arla-natural-yoghurt"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("scrach", "scratch"),
        ("scratches", "scratch"),
        ("dents", "dent"),
        ("green bell pepper", "green-bell-pepper"),
        ("ｄｅｎｔ", "dent"),
        ("ｓｈｅｌｆ １", "shelf 1"),
        ("ｓｈｅｌｆ ２", None),
        ("shelf 2", None),
        ("tent", None),
        ("red-bell-pepper", None),
        ("oatly-natural-oatghurt", None),
    ],
)
def test_only_a_slip_of_the_pen_is_a_near_name(typed, meant):
    assert near_name(typed, KNOWN) == meant
