"""HOST:PORT addresses: taking them apart, putting them together, and telling local ones."""

import ipaddress
from urllib.parse import urlsplit

from fogsieve.errors import InvalidError


def split_address(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and parts.netloc == address:
            parts.hostname.encode("idna")
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise InvalidError(f"{address!a} is not HOST:PORT, such as hub.example.org:50051")


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
