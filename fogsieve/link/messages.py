"""What both ends of the link agree on: options, chunking, and domain values as messages."""

import json
from dataclasses import asdict, dataclass

from fogsieve import profiles
from fogsieve.errors import InvalidError
from fogsieve.feature_space import FeatureSpace
from fogsieve.profiles import Profile
from fogsieve.v1 import link_pb2 as pb

# Raised when nodes that lack a change could not follow. Each end then names the one to upgrade.
PROTOCOL = 2

# A roster has this much of each picture's hash: enough to know a node's own pictures again, with
# about one false match between two sets of 65,000. A cover must be exact, and has twice as much.
FINGERPRINT_BYTES, COVER_BYTES = 4, 8

# The name in every server's certificate. Nodes trust that one certificate, at any address.
SERVER_NAME = "fogsieve"

GRPC_OPTIONS = [
    # Probing the bandwidth costs a ping for every message; a fixed, wide window costs nothing.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 2**20),
]


@dataclass(frozen=True)
class Terms:
    """What the server decides for the whole fleet."""

    backbone: str
    profile: Profile
    seed: int


def terms_to_proto(terms: Terms) -> pb.Terms:
    profile = json.dumps(asdict(terms.profile), separators=(",", ":"))
    return pb.Terms(backbone=terms.backbone, profile=profile, seed=terms.seed)


def terms_from_proto(message: pb.Terms) -> Terms:
    try:
        profile = profiles.from_json(json.loads(message.profile))
        return Terms(message.backbone, profile, message.seed)
    except (ValueError, TypeError, AttributeError) as error:
        raise InvalidError(f"this version cannot follow the server's profile: {error}") from None


def space_to_proto(space: FeatureSpace) -> pb.Space:
    return pb.Space(**asdict(space))


def space_from_proto(message: pb.Space) -> FeatureSpace:
    return FeatureSpace(message.backbone, message.fingerprint, message.dimensions, message.cells)
