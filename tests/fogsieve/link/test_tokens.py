import base64
import textwrap
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fogsieve import profiles
from fogsieve.addresses import split_address
from fogsieve.errors import InvalidError
from fogsieve.link.messages import Terms
from fogsieve.link.tokens import PREFIX, JoinToken, from_token, to_token

INVITATION = JoinToken(
    "[::1]:50051", b"certificate", b"secret", Terms("cnn", profiles.profile(), 7)
)
TOKEN = to_token(INVITATION)


def test_a_token_survives_being_wrapped_and_padded():
    assert from_token(f" {textwrap.fill(TOKEN, 40)}\r\n") == INVITATION


@given(st.integers(0, len(TOKEN) - 1), st.text(max_size=3), st.integers(0, len(TOKEN)))
def test_a_damaged_token_is_refused_or_unchanged(place, noise, lost):
    try:
        invitation = from_token(TOKEN[:place] + noise + TOKEN[place + lost :])
    except InvalidError:
        return
    assert invitation == INVITATION


@given(st.binary(max_size=60))
def test_well_packed_nonsense_is_refused(content):
    with pytest.raises(InvalidError):
        from_token(PREFIX + base64.urlsafe_b64encode(zlib.compress(content)).decode())


@pytest.mark.parametrize(
    "address", ["hub", "hub:", ":1", "hub:0", "hub:x", "http://hub:1", "a..b:1"]
)
def test_an_address_needs_a_host_and_a_port(address):
    with pytest.raises(InvalidError, match="HOST:PORT"):
        split_address(address)
