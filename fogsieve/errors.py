"""Every failure that fogsieve expects. A message names the cause and says what to do next."""


class FogsieveError(Exception):
    """The root of the tree."""


class InvalidError(FogsieveError):
    """The input is malformed or ambiguous."""


class TooLargeError(FogsieveError):
    """The input is past a stated limit."""


class NotFoundError(FogsieveError):
    """There is no such class, round, node, head or file."""


class ConflictError(FogsieveError):
    """The request is sound but the present state forbids it, as with no head yet."""


class UnauthorizedError(FogsieveError):
    """A key or secret is missing or wrong."""


class ForbiddenError(FogsieveError):
    """A keyless request came from another web page or host name."""


class BusyError(FogsieveError):
    """The service is overloaded; the same request will work shortly."""


class FullError(FogsieveError):
    """The disk or the outbox has no room."""


class UnavailableError(FogsieveError):
    """A service, or the model hub, cannot be reached or is not ready."""


HTTP_STATUS: dict[type[FogsieveError], int] = {
    UnauthorizedError: 401,
    ForbiddenError: 403,
    NotFoundError: 404,
    ConflictError: 409,
    TooLargeError: 413,
    InvalidError: 422,
    BusyError: 429,
    UnavailableError: 503,
    FullError: 507,
}
