import re

from hypothesis import given
from hypothesis import strategies as st

from fogsieve import wire_names


@given(st.integers(0, 99), st.text(max_size=50), st.sampled_from(["", "/cat/1.jpg"]))
def test_any_name_crosses_as_plain_text_and_comes_back(index, name, entry):
    sent = wire_names.encode(index, name)
    assert re.fullmatch(r"[\w@:%.~-]+", sent, re.ASCII)
    assert wire_names.split(sent + entry) == (index, entry)
    assert wire_names.shown(sent + entry) == name + entry


def test_other_clients_names_are_left_alone():
    assert wire_names.shown("12:30%20.jpg") == "12:30%20.jpg"
