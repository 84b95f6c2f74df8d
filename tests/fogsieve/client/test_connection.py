import json
import ssl
import subprocess

import pytest

import fogsieve
from fogsieve import Admin, Client
from fogsieve.errors import HTTP_STATUS
from fogsieve_cli.local_fleet import free_ports
from tests.sites import Site, in_turn

STATUS = json.dumps({"link": {}})


def refusal(status, **headers):
    return status, headers, json.dumps({"detail": "the reason"})


def test_the_package_exports_the_two_clients_and_every_error():
    errors = {error.__name__ for error in [fogsieve.FogsieveError, *HTTP_STATUS]}
    assert set(fogsieve.__all__) == {"Admin", "Client"} | errors
    assert all(getattr(fogsieve, name).__name__ == name for name in fogsieve.__all__)


@pytest.mark.parametrize(("error", "status"), HTTP_STATUS.items())
def test_each_status_becomes_its_error(error, status):
    with Site({"/v1/status": refusal(status)}) as site, pytest.raises(error, match="the reason"):
        Client(site.url, patience=0).status()


def test_a_busy_node_is_asked_again_no_sooner_than_it_says():
    busy = in_turn(refusal(503), refusal(429, **{"Retry-After": "1"}), STATUS)
    with Site({"/v1/status": busy}) as site:
        assert Client(site.url).status() == {"link": {}}
    _, second, third = site.visits
    assert third.time - second.time >= 1


def test_a_full_node_is_not_asked_again():
    with Site({"/v1/status": refusal(507)}) as site, pytest.raises(fogsieve.FullError):
        Client(site.url).status()
    assert len(site.visits) == 1


def test_a_dropped_connection_is_retried_once_the_node_has_answered():
    def hang_up_once(visit):
        if len(site.visits) == 2:
            raise ConnectionResetError
        return STATUS

    with Site({"/v1/status": hang_up_once}) as site, Client(site.url) as client:
        assert client.status() == client.status()
    assert len(site.visits) == 3


def test_nothing_listening_fails_without_retries(monkeypatch):
    monkeypatch.setattr("time.sleep", pytest.fail)
    with pytest.raises(fogsieve.UnavailableError, match="fogsieve up"):
        Client(f"127.0.0.1:{free_ports(1)[0]}").status()


def test_the_wrong_service_is_named(fleet):
    for wrong in (Client(fleet.server.url).status, Admin(fleet.node.url).classes):
        with pytest.raises(fogsieve.UnavailableError, match="is not a fogsieve"):
            wrong()


@pytest.mark.parametrize("url", ["ftp://host", "http://", "host:port", "http://host:99999"])
def test_a_bad_address_is_refused(url):
    with pytest.raises(fogsieve.InvalidError, match="not an address"):
        Client(url)


def test_variables_give_address_and_key_and_no_proxy_sees_loopback(monkeypatch):
    with Site({"/v1/status": STATUS}) as site, Site() as proxy:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("FOGSIEVE_FOG", site.url)
        monkeypatch.setenv("FOGSIEVE_API_KEY", "secret\n")
        Client().status()
    assert site.visits[0].headers["Authorization"] == "Bearer secret"
    assert not proxy.visits


def test_a_private_certificate_is_trusted_only_when_named(tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    make = (
        "openssl req -x509 -newkey ed25519 -nodes -subj /CN=x -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run([*make.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cert, key)
    with Site({"/v1/status": STATUS}, tls) as site:
        with pytest.raises(fogsieve.UnavailableError, match="FOGSIEVE_CA"):
            Client(site.url).status()
        assert Client(site.url, ca=cert).status() == {"link": {}}


def test_a_download_that_breaks_off_leaves_the_old_file(tmp_path):
    (tmp_path / "backup.db").write_text("old")
    with (
        Site({"/v1/backup": (200, {"Content-Length": "100"}, "half")}) as site,
        pytest.raises(fogsieve.UnavailableError),
    ):
        Admin(site.url).backup(tmp_path / "backup.db")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
