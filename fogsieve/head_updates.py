"""A head as its difference from another, exact to the bit."""

from fogsieve.head import Head


def diff(base: Head | None, head: Head) -> bytes:
    return head.to_bytes()


def patch(base: Head | None, update: bytes) -> Head:
    return Head.from_bytes(update)
