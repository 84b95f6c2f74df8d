"""The manifests against a real API server. No pod runs: there is no scheduler and no kubelet."""

import json
import subprocess
from contextlib import ExitStack
from dataclasses import fields

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from fog_service.settings import NodeSettings
from fogsieve_cli.local_fleet import free_ports
from server_service.settings import ServerSettings
from tests.deploy.stack import ROOT, soon

pytestmark = pytest.mark.deployment


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    port, *others = free_ports(3)
    clients, peers = (f"http://127.0.0.1:{other}" for other in others)
    (folder / "tokens").write_text("token,admin,1,system:masters\n")
    (folder / "key").write_bytes(
        ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
    )
    commands = [
        f"etcd --listen-client-urls={clients} --advertise-client-urls={clients}"
        f" --listen-peer-urls={peers}",
        f"kube-apiserver --etcd-servers={clients} --bind-address=127.0.0.1 --secure-port={port}"
        " --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=."
        " --token-auth-file=tokens --service-account-issuer=test --service-account-key-file=key"
        " --service-account-signing-key-file=key",
    ]

    def run(*args, input=None):
        options = f"--server=https://127.0.0.1:{port} --token=token --warnings-as-errors"
        options += " --certificate-authority=apiserver.crt --cache-dir=cache --kubeconfig=/dev/null"
        command = ["kubectl", *options.split(), *args]
        done = subprocess.run(command, cwd=folder, input=input, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    with ExitStack() as running:
        for command in commands:
            process = running.enter_context(subprocess.Popen(command.split(), cwd=folder))
            running.callback(process.kill)
        soon(lambda: run("get", "--raw=/readyz"))
        run("create", "namespace", "fogsieve")
        run("label", "namespace", "fogsieve", "pod-security.kubernetes.io/warn=restricted")
        yield run


@pytest.mark.parametrize(("part", "settings"), [("server", ServerSettings), ("node", NodeSettings)])
def test_the_api_server_accepts_the_manifests_and_they_set_real_options(kubectl, part, settings):
    folder = ROOT / "deploy/kubernetes" / part
    applied = json.loads(kubectl("apply", "--validate=strict", "--output=json", "-k", folder))
    (pod,) = (i["spec"]["template"]["spec"] for i in applied["items"] if "template" in i["spec"])
    names = {variable["name"] for variable in pod["containers"][0]["env"]}
    assert names - {f"FOGSIEVE_{field.name.upper()}" for field in fields(settings)} <= {"POD"}


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("readinessProbe", "readynessProbe", "unknown field"),
        ("runAsUser: 10001", "runAsUser: 0", "PodSecurity"),
    ],
)
def test_a_misspelt_field_or_a_root_user_would_be_caught(kubectl, right, wrong, complaint):
    manifests = kubectl("kustomize", ROOT / "deploy/kubernetes/server").replace(right, wrong)
    with pytest.raises(AssertionError, match=complaint):
        kubectl("apply", "--validate=strict", "--dry-run=server", "-f-", input=manifests)
