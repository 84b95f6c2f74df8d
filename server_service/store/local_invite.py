"""The token file through which a node beside the server joins by itself."""

from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from fogsieve.errors import InvalidError, UnauthorizedError
from fogsieve.files import replacing
from fogsieve.link.tokens import JoinToken, from_token
from server_service.store import nodes
from server_service.store.founding import Store

NAME = "local"


def keep_invited(store: Store, file: Path, address: str) -> None:
    """Leave a working token in the file, unless the node has been revoked."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(f"{file}.lock", mode=0o600):  # replicas start together
        with store.db.read() as connection:
            if any(node.name == NAME and node.revoked for node in nodes.listing(connection)):
                return
            with suppress(FileNotFoundError, InvalidError, UnauthorizedError):
                found = from_token(file.read_text())
                nodes.identify(connection, found.secret)
                if found == JoinToken(address, store.certificate, found.secret, store.terms, NAME):
                    return
        with replacing(file) as draft:
            draft.write(nodes.invite(store, NAME, address).encode())
