"""Exits 0 if this container's service, a node or a server, is ready.

It runs every few seconds, so it imports little: http.client alone would double its cost.
"""

import os
import socket
import sys

for port in os.getenv("FOGSIEVE_PORT", "8000"), os.getenv("FOGSIEVE_SERVER_PORT", "8080"):
    connection = socket.socket()
    if connection.connect_ex((b"127.0.0.1", int(port))):  # as bytes, it needs no IDNA codec
        continue
    if os.getenv("FOGSIEVE_TLS_CERT"):
        import ssl

        # The certificate names the host as others see it, and no secret is sent.
        connection = ssl._create_unverified_context().wrap_socket(connection)
    connection.sendall(b"GET /readyz HTTP/1.0\r\n\r\n")
    sys.exit(not connection.makefile("rb").read().startswith(b"HTTP/1.1 200"))
sys.exit("Nothing is listening yet.")
