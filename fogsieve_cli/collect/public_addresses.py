"""Which machines a collection may connect to."""

import asyncio
import socket
from collections.abc import Iterable
from ipaddress import IPv6Address, ip_address, ip_network
from typing import Any

import httpcore

from fogsieve.errors import ForbiddenError

NAT64 = ip_network("64:ff9b::/96")


def is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        if address in NAT64:
            return is_public(str(ip_address(address.packed[-4:])))
        if inner := address.ipv4_mapped or address.sixtofour:
            return is_public(str(inner))
        if address.is_site_local:
            return False
    return address.is_global and not (address.is_multicast or address.is_reserved)


class PublicOnlyBackend(httpcore.AsyncNetworkBackend):
    """Connects to public addresses, and to private ones only at a host and port that were named.

    It sits below HTTP, so it sees redirects and robots.txt too. A host is looked up once and the
    checked address is the one dialled, so a later DNS answer cannot lead elsewhere.
    """

    def __init__(self, named: Iterable[tuple[str, int]]) -> None:
        self._named = set(named)
        self._addresses: dict[str, list[str]] = {}

    async def connect_tcp(
        self, host: str, port: int, timeout: float | None = None, *_: Any, **__: Any
    ) -> httpcore.AsyncNetworkStream:
        if host not in self._addresses:
            found = await asyncio.get_running_loop().getaddrinfo(
                host, port, type=socket.SOCK_STREAM
            )
            self._addresses[host] = [str(entry[4][0]) for entry in found]
        addresses = self._addresses[host]
        if (host, port) not in self._named and not all(map(is_public, addresses)):
            raise ForbiddenError(f"{host}:{port} is a private address that you did not name")
        for address in addresses[:-1]:
            try:
                return await httpcore.AnyIOBackend().connect_tcp(address, port, timeout)
            except (httpcore.ConnectError, httpcore.ConnectTimeout):
                continue
        return await httpcore.AnyIOBackend().connect_tcp(addresses[-1], port, timeout)
