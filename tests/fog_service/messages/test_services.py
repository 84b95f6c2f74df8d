import io
import json
import logging
import ssl
import subprocess
import sys
from base64 import b64decode

import pytest

from fog_service.messages import services
from fogsieve.errors import InvalidError, UnavailableError
from tests.cameras import private_authority
from tests.sites import Site

TEXT = "<b>a</b> *b* [c](d) &amp; :smile: \\n {e} @everyone <!channel> me@example.org"


@pytest.fixture
def site():
    with Site({"/s3cret": b"", "/hooks/s3cret": b""}) as site:
        site.at = f"127.0.0.1:{site.server_port}"
        yield site


def sent(site, url, jpeg=None):
    assert services.send(url, TEXT, jpeg) is None
    return json.loads(site.visits[-1].body)


def test_text_stays_text_in_every_format(site):
    plain = sent(site, f"json://{site.at}/s3cret", b"\xff\xd8\x00")
    assert plain["message"] == TEXT
    assert [b64decode(each["base64"]) for each in plain["attachments"]] == [b"\xff\xd8\x00"]
    assert "&lt;b&gt;" in sent(site, f"json://{site.at}/s3cret?format=html")["message"]
    assert r"\*b\* \[c\]" in sent(site, f"json://{site.at}/s3cret?format=markdown")["message"]
    chat = sent(site, f"mmost://{site.at}/s3cret")["text"]
    assert ("@everyone" in chat, "<!" in chat, "me@example" in chat) == (False, False, True)


def test_failures_are_told_apart_and_keep_the_url_secret(site, monkeypatch):
    logged = io.StringIO()
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(logged)])
    url = f"json://user:hunter2@{site.at}/s3cret?optional=yes"
    site.routes["/s3cret"] = (413, {}, b"")
    assert services.send(url, "open", None) == "it answered 413"
    site.routes["/s3cret"] = (401, {"No header": "of s3cret"}, b"")
    with pytest.raises(UnavailableError, match=r"^it answered 401$"):
        services.send(url, "open", None)
    for bad in "hunter2", "nosuch://hunter2", "tgram://hunter2", "json://", "json://[hunter2":
        with pytest.raises(InvalidError) as refusal:
            services.check(bad, False)
        assert str(refusal.value) == services.USAGE
    assert not logged.getvalue()


def test_a_redirect_does_not_count_as_sent(site):
    site.routes["/s3cret"] = (301, {"Location": "/hooks/s3cret"}, b"")
    reason = services.send(f"json://{site.at}/s3cret", "open", None)
    assert (reason, site.paths()) == ("it answered 301, and no redirect is followed", ["/s3cret"])


@pytest.mark.filterwarnings("ignore:Unverified HTTPS request")
def test_a_private_authority_is_trusted_once_it_is_named(tmp_path, monkeypatch):
    authority, files = private_authority(tmp_path)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(*files)
    with Site({"/hook": b""}, tls) as site:
        url = f"jsons://localhost:{site.server_port}/hook"
        with pytest.raises(UnavailableError):
            services.send(url, "open", None)
        assert services.send(f"{url}?verify=no", "open", None) is None
        monkeypatch.setenv("SSL_CERT_FILE", str(authority))
        assert services.send(url, "open", None) is None
        with pytest.raises(UnavailableError):  # which the certificate does not name
            services.send(url.replace("localhost", "127.0.0.1"), "open", None)
    assert len(site.visits) == 2


def test_what_would_repeat_or_lose_something_is_refused(site):
    assert services.check(f"json://{site.at}/?retry=2", True) == "JSON"
    with pytest.raises(InvalidError, match="several targets"):
        services.check(f"ntfy://{site.at}/one/two?mode=private", False)
    with pytest.raises(InvalidError, match="no pictures"):
        services.check(f"gotify://{site.at}/token", True)


def test_a_node_starts_without_loading_apprise():
    code = "import sys, fog_service.main; sys.exit('apprise' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
