"""Join tokens: the address to dial, the certificate to trust and a node's secret, as one word."""

import base64
import zlib
from dataclasses import dataclass, field

from google.protobuf.message import DecodeError

from fogsieve.addresses import split_address
from fogsieve.errors import InvalidError
from fogsieve.link.messages import Terms, terms_from_proto, terms_to_proto
from fogsieve.v1 import link_pb2 as pb

PREFIX = "fogsieve1."


@dataclass(frozen=True)
class JoinToken:
    address: str
    certificate: bytes  # DER
    secret: bytes = field(repr=False)
    terms: Terms
    name: str = ""  # the node's; tokens of the first release have none


def to_token(invitation: JoinToken) -> str:
    message = pb.JoinToken(
        address=invitation.address,
        certificate=invitation.certificate,
        secret=invitation.secret,
        terms=terms_to_proto(invitation.terms),
        name=invitation.name,
    )
    # zlib's checksum catches a token that was cut short or mistyped.
    packed = zlib.compress(message.SerializeToString())
    return PREFIX + base64.urlsafe_b64encode(packed).decode().rstrip("=")


def from_token(token: str) -> JoinToken:
    """White space is ignored, since terminals and mail wrap long lines."""
    try:
        packed = base64.urlsafe_b64decode("".join(token.split()).removeprefix(PREFIX) + "==")
        message = pb.JoinToken.FromString(zlib.decompress(packed))
    except (ValueError, zlib.error, DecodeError):
        raise InvalidError(
            "the join token is damaged: copy the whole line that `fogsieve invite NAME` prints"
        ) from None
    split_address(message.address)
    terms = terms_from_proto(message.terms)
    return JoinToken(message.address, message.certificate, message.secret, terms, message.name)
