"""The gRPC server that nodes dial."""

import ssl
from collections.abc import Callable

import grpc
from grpc_health.v1 import health, health_pb2_grpc

from fogsieve.errors import (
    ConflictError,
    FogsieveError,
    UnauthorizedError,
)
from fogsieve.link import messages
from fogsieve.v1 import link_pb2_grpc
from server_service.link.broadcast import Broadcast
from server_service.link.session import Context, ServerSession
from server_service.store.exports import Exports
from server_service.store.founding import Store
from server_service.store.nodes import SupersededError

# A node tells its user that it is refused on these, and else that its rounds are queued.
STATUS = {
    UnauthorizedError: grpc.StatusCode.UNAUTHENTICATED,
    ConflictError: grpc.StatusCode.FAILED_PRECONDITION,
}


class LinkServer(link_pb2_grpc.LinkServicer):
    def __init__(
        self,
        store: Store,
        broadcast: Broadcast,
        exports: Exports,
        observe: Callable[[str, float], None],
    ) -> None:
        self._store = store
        self._broadcast = broadcast
        self._exports = exports
        self._observe = observe
        self.serving = False

    async def Sync(self, _requests: object, context: Context) -> None:  # type: ignore[override]
        try:
            await ServerSession(
                context, self._store, self._broadcast, self._exports, self._observe
            ).run()
        except SupersededError:
            return
        except FogsieveError as error:
            await context.abort(STATUS.get(type(error), grpc.StatusCode.ABORTED), str(error))

    async def serve(self, address: str) -> None:
        server = grpc.aio.server(options=[*messages.GRPC_OPTIONS, ("grpc.so_reuseport", 0)])
        link_pb2_grpc.add_LinkServicer_to_server(self, server)
        health_pb2_grpc.add_HealthServicer_to_server(health.aio.HealthServicer(), server)
        certificate = ssl.DER_cert_to_PEM_cert(self._store.certificate).encode()
        credentials = grpc.ssl_server_credentials([(self._store.private_key, certificate)])
        try:
            server.add_secure_port(address, credentials)
        except RuntimeError:
            raise ConflictError(
                f"cannot listen on {address}, which may be taken: choose another with --grpc-port"
            ) from None
        await server.start()
        self.serving = True
        try:
            await self._broadcast.run()
        finally:
            await server.stop(grace=None)
