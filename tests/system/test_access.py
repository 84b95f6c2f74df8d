"""Nobody is let in without a secret, and nobody else is contacted."""

import datetime
import ipaddress
import ssl
import stat
from dataclasses import replace

import httpx
import psutil
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from fogsieve.link.tokens import from_token, to_token
from server_service.store import certificates
from tests.fleet import Node, Server, eventually
from tests.pictures import picture, pictures

KEY = "correct-horse-battery-staple"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "rebound.example"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_keyless_rest_answers_this_machine_but_not_its_web_pages(fleet, headers, status):
    assert fleet.server.http.get("/v1/classes", headers=headers).status_code == status
    assert fleet.node.http.post("/v1/rounds", headers=headers).status_code == status


@pytest.mark.parametrize("kind", [Server, Node])
def test_exposed_rest_does_not_start_without_a_key(tmp_path, kind):
    service = kind(tmp_path / "data", ["--rest-host", "0.0.0.0"])
    assert "FOGSIEVE_API_KEY" in service.fails_to_start()


def test_an_oversized_body_is_refused(fleet):
    name = b'{"name": "' + b"a" * 100_000 + b'"}'
    headers = {"Content-Type": "application/json"}
    for content in (name, iter([name])):
        assert (
            fleet.server.http.post("/v1/nodes", content=content, headers=headers).status_code == 413
        )


def test_by_default_files_are_private_and_sockets_on_loopback(fleet):
    fleet.node.teach({"owl": pictures("owl", 3)})
    fleet.node.predict([picture("owl")])
    for service in (fleet.server, fleet.node):
        for path in (service.data, *service.data.iterdir()):
            assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path
        connections = psutil.Process(service.process.pid).net_connections("inet")
        ends = [end.ip for each in connections for end in (each.laddr, each.raddr) if end]
        assert {ip.removeprefix("::ffff:") for ip in ends} == {"127.0.0.1"}
    secret = from_token(fleet.node.token).secret
    assert not any(secret in file.read_bytes() for file in fleet.server.data.iterdir())


def rest_certificate(folder):
    _, key_pem = certificates.create()
    key = serialization.load_pem_private_key(key_pem, None)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test")])
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    valid = datetime.datetime(2020, 1, 1), datetime.datetime(2200, 1, 1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, *valid)
    certificate = builder.add_extension(loopback, critical=False).sign(key, hashes.SHA256())
    (folder / "cert.pem").write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
    (folder / "key.pem").write_bytes(key_pem)
    return folder / "cert.pem", folder / "key.pem"


def test_keys_secrets_and_revocation(own_fleet, tmp_path):
    server = own_fleet.start_server("--api-key", KEY)
    node = own_fleet.start_node("node", "--api-key", KEY)
    for service in (server, node):
        assert httpx.get(f"{service.url}/healthz").status_code == 200
        for path in ("/v1/status", "/metrics", "/docs", "/openapi.json"):
            for wrong in ({}, {"Authorization": "Bearer nope"}, {"Authorization": KEY}):
                assert httpx.get(service.url + path, headers=wrong).status_code == 401
            assert service.http.get(path).status_code == 200

    # A second invitation does not turn the node out; revoking does, and its outbox stays.
    node.teach({"owl": pictures("owl", 3)})
    unused = server.invite("node")
    node.teach({"fox": pictures("fox", 3)})
    server.http.post(f"/v1/nodes/{server.get('/v1/nodes')[0]['id']}/revoke").raise_for_status()
    eventually(lambda: not node.status()["link"]["connected"])
    node.upload("elk", pictures("elk", 3))

    fresh = server.invite("node")
    impostor = to_token(replace(from_token(fresh), certificate=certificates.create()[0]))
    for token, cause in ((unused, "revoked"), (impostor, "not the one that invited")):
        node.stop()
        reply = node.start("--join", token).close_round()
        assert (reply["state"], cause in reply["reason"]) == ("refused", True)
        assert node.status()["outbox"] == 1

    node.stop()
    certificate, key = rest_certificate(tmp_path)
    node.url = node.url.replace("http", "https")
    node.start("--join", fresh, "--tls-cert", certificate, "--tls-key", key)
    trust = ssl.create_default_context(cafile=certificate)
    reply = httpx.post(
        f"{node.url}/v1/rounds?wait=60", headers=node.http.headers, verify=trust, timeout=90
    )
    assert reply.json()["state"] == "learned"
    assert server.images() == {"owl": 3, "fox": 3, "elk": 3}

    logs = server.log.read_text() + node.log.read_text()
    assert not any(secret in logs for secret in (KEY, fresh[-30:], node.token[-30:]))
    assert "Traceback" not in logs
