import sys
import unicodedata

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from fogsieve import labels
from fogsieve.errors import InvalidError

OVERRIDES = "\u202d\u202e"
# Format characters, but for those that are drawn as signs or that lay out hieroglyphs.
HIDDEN = [
    character
    for character in map(chr, range(sys.maxunicode))
    if unicodedata.category(character) == "Cf"
    and unicodedata.bidirectional(character) not in ("AN", "AL", "L")
    and character not in OVERRIDES
] + list("\u200e\u061c\u3164\u115f\uffa0\u2800\ufe0f\u034f\U000e0100")


def test_nothing_invisible_makes_a_second_class():
    assert len(HIDDEN) > 140
    for hidden in HIDDEN:
        for label in (f"{hidden}apple", f"app{hidden}le", f"apple {hidden}", f"apple{hidden * 2}"):
            assert labels.clean(label) == "apple", ascii(label)
        assert labels.clean(f"cafe{hidden}\u0301") == "café"
        assert labels.clean(f"{hidden}سیب{hidden}") == "سیب"
        with pytest.raises(InvalidError, match="invisible"):
            labels.clean(f"{hidden} {hidden}")


@pytest.mark.parametrize("override", OVERRIDES)
def test_text_shown_backwards_is_refused(override):
    with pytest.raises(InvalidError, match="direction"):
        labels.clean(f"{override}elppa")


@pytest.mark.parametrize(
    "label",
    [
        "سیب\u200cها",
        "ශ්\u200dරී",
        "അവന്\u200d",
        "👨\u200d👩\u200d👧",
        "👩🏽\u200d🔧",
        "🏳\ufe0f\u200d🌈",
        "🏃\u200d♀\ufe0f",
        "❤\ufe0f",
        "1\ufe0f\u20e3",
        "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
        "葛\U000e0100城",
    ],
    ids=ascii,
)
def test_joiners_that_a_script_needs_are_kept(label):
    assert labels.clean(label) == labels.clean(f"\u200b{label}\u200f") == label


@given(st.text("aE\u0301 ب്🔧1\u20e3葛\u200b\u200c\u200d\ufe0f\u200e\ufeff", max_size=8))
def test_a_clean_label_stays_as_it_is(label):
    assume(any(character in label for character in "aEب🔧1葛"))
    assert labels.clean(labels.clean(label)) == labels.clean(label)


@pytest.mark.parametrize(
    ("name", "key"),
    [("\u200b", "\u200b"), ("\u200bApple", "\u200bapple"), ("\u202eA  B", "\u202ea b")],
    ids=ascii,
)
def test_a_stored_name_keeps_its_key(name, key):
    assert labels.key(name) == key


def test_a_url_is_a_label_unless_it_has_a_password():
    assert labels.clean("https://example.org:8443/owl") == "https://example.org:8443/owl"
    with pytest.raises(InvalidError, match="password") as refusal:
        labels.clean("rtsp://admin:hunter2@cam/live")
    assert "hunter2" not in str(refusal.value)
