from urllib.parse import quote

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from fogsieve.errors import InvalidError
from fogsieve.secret_urls import SecretUrl, without_secrets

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


@given(PASSWORDS, st.sampled_from(["rtsp://", "https://", "rtsp:/"]))
def test_a_message_loses_a_login_whatever_it_holds(password, start):
    url = f"{start}admin:{password}@cam.local/a"
    scheme = start.partition(":")[0]
    assert without_secrets(f"no {url!r}; sorry") == f"no '{scheme}://...'; sorry"


@pytest.mark.parametrize(
    "url",
    [
        "http://cam/api.cgi?cmd=Snap&user=admin&password=hunter2",
        "rtsp://cam:554/user=admin_pwd=hunter2_channel=1",
        "rtsp://hunter2@cam/a",
        "rtsp://admin:hunter2",  # cut short
    ],
)
def test_a_message_loses_other_secrets_in_a_url(url):
    assert without_secrets(f"not {url} here") == f"not {url[:4]}://... here"


@pytest.mark.parametrize(
    "message",
    [
        "no node answers at http://127.0.0.1:8000 (refused); try default@3x3",
        "http://[::1]:8000/v1/cameras/door/frames/abc and https://example.org/a?page=2",
        "cannot reach rtsp://cam.local: no route; try http:// or https://?",
        "write rtsp://USER:PASSWORD@HOST/... or mqtt://[USER:PASSWORD@]HOST[:PORT][/PREFIX]",
        "there is no file C:\\photos\\me@home.jpg",
    ],
)
def test_a_message_without_a_secret_is_unchanged(message):
    assert without_secrets(message) == message
