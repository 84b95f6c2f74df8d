"""HOST:PORT addresses: taking them apart, putting them together, and telling local ones."""

import ipaddress
from urllib.parse import urlsplit

from fogsieve.errors import InvalidError

SHARED_ADDRESSES = ipaddress.ip_network("100.64.0.0/10")  # as Tailscale and mobile networks give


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


def is_private(host: str) -> bool:
    """Whether this is an IP address that the internet does not reach."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_private or address in SHARED_ADDRESSES
