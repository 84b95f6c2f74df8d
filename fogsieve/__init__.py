"""Teach a fleet of camera sites new image classes over thin links."""

from importlib import import_module
from typing import TYPE_CHECKING

from fogsieve.errors import (
    BusyError,
    ConflictError,
    FogsieveError,
    ForbiddenError,
    FullError,
    InvalidError,
    NotFoundError,
    TooLargeError,
    UnauthorizedError,
    UnavailableError,
)

if TYPE_CHECKING:
    from fogsieve.client.admin import Admin
    from fogsieve.client.node import Client
else:
    _MODULES = {"Admin": "admin", "Client": "node"}

    def __getattr__(name):
        # The services and `--help` import this package too, and have no use for httpx.
        if name in _MODULES:
            return getattr(import_module(f"fogsieve.client.{_MODULES[name]}"), name)
        raise AttributeError(f"module 'fogsieve' has no attribute {name!r}")


__all__ = [
    "Admin",
    "BusyError",
    "Client",
    "ConflictError",
    "FogsieveError",
    "ForbiddenError",
    "FullError",
    "InvalidError",
    "NotFoundError",
    "TooLargeError",
    "UnauthorizedError",
    "UnavailableError",
]
