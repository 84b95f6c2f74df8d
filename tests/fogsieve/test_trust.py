import httpx
import pytest

from fogsieve.trust import trusting
from tests.cameras import HttpCamera, private_authority


def test_a_private_authority_counts_only_where_it_is_named(tmp_path):
    authority, tls = private_authority(tmp_path)
    with HttpCamera(b"picture", tls=tls) as camera:

        def fetch(trust):
            url = f"https://localhost:{camera.port}/snapshot"
            return httpx.get(url, verify=trust, trust_env=False).content

        assert fetch(trusting(authority)) == b"picture"
        with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
            fetch(trusting())
