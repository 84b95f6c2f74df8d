"""Exits 0 if this container's service, a node or a server, is ready."""

import os
import ssl
import sys
from contextlib import suppress
from http.client import HTTPConnection, HTTPSConnection

for port in os.getenv("FOGSIEVE_PORT", "8000"), os.getenv("FOGSIEVE_SERVER_PORT", "8080"):
    connection = HTTPConnection("127.0.0.1", int(port))
    if os.getenv("FOGSIEVE_TLS_CERT"):
        # The certificate names the host as others see it, and no secret is sent.
        connection = HTTPSConnection(
            "127.0.0.1", int(port), context=ssl._create_unverified_context()
        )
    with suppress(ConnectionRefusedError):
        connection.request("GET", "/readyz")
        sys.exit(connection.getresponse().status != 200)
sys.exit("Nothing is listening yet.")
