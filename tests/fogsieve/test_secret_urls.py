from urllib.parse import quote

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from fogsieve.errors import InvalidError
from fogsieve.secret_urls import SecretUrl

PASSWORDS = st.text("@#%/?:&+ !$4aZé", min_size=1, max_size=8).map(lambda text: f"Pw{text}")


def parse(url):
    return SecretUrl.parse(url, ("rtsp",), "usage")


@given(PASSWORDS, st.sampled_from(["10.0.0.5:554", "cam.local", "[::1]:8554"]), st.booleans())
@example("Pw@a/b", "10.0.0.5:554", False)
@example("123/a", "cam.local", False)
def test_a_password_is_read_whether_or_not_it_is_escaped(password, host, escaped):
    url = parse(f"rtsp://admin:{quote(password, safe='') if escaped else password}@{host}/a?b=c")
    assert ("admin", password) in url.logins()
    assert (str(url), url.with_login()) == (f"rtsp://{host}", f"rtsp://{host}/a?b=c")


def test_an_at_sign_in_the_query_is_no_login():
    url = parse("RTSP://cam/live?user=me@home&password=x")
    assert (url.host, url.user, str(url)) == ("cam", "", "rtsp://cam")


@pytest.mark.parametrize("url", ["cam/a", "file:///a", "rtsp://a:0", "rtsp://a..b", "rtsp://a/\nb"])
def test_anything_else_is_refused(url):
    with pytest.raises(InvalidError, match="usage"):
        parse(url)


@pytest.mark.parametrize("rest", ["p@ss.w0rd/x@127.0.0.1/s", "p@ssword/x@cam/s", "1234/ab@cam/s"])
def test_a_password_is_never_taken_for_the_host(rest):
    with pytest.raises(InvalidError, match="%40"):
        parse(f"rtsp://admin:{rest}")
