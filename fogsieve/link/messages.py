"""What both ends of the link agree on: options, chunking, and domain values as messages."""

import hashlib
import json
from dataclasses import asdict, dataclass

from fogsieve import profiles
from fogsieve.errors import InvalidError
from fogsieve.feature_space import FeatureSpace
from fogsieve.profiles import Profile
from fogsieve.v1 import link_pb2 as pb

# A node needs a server with its own protocol, or a later one. A server also speaks older ones, down
# to OLDEST_PROTOCOL. Otherwise each end names the one to upgrade.
PROTOCOL, OLDEST_PROTOCOL = 3, 2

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


@dataclass(frozen=True)
class Spaces:
    """See link.proto."""

    active: FeatureSpace
    next: FeatureSpace | None = None
    kept: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()


def unfixed(backbone: str) -> FeatureSpace:
    """A space of which only the backbone's name is known."""
    return FeatureSpace(backbone, "", 0)


def spaces_to_proto(spaces: Spaces) -> pb.Spaces:
    active = space_to_proto(spaces.active)
    following = space_to_proto(spaces.next) if spaces.next else None
    return pb.Spaces(active=active, next=following, kept=spaces.kept, removed=spaces.removed)


def spaces_from_proto(message: pb.Spaces) -> Spaces:
    following = space_from_proto(message.next) if message.HasField("next") else None
    active = space_from_proto(message.active)
    return Spaces(active, following, tuple(message.kept), tuple(message.removed))


def space_tag(fingerprint: str) -> int:
    """Enough of it to tell a fleet's few spaces apart."""
    return int.from_bytes(hashlib.sha256(fingerprint.encode()).digest()[:4])


def digest_of(fingerprints: bytes) -> int:
    """A revision: it tells two sets of pictures apart, takes 4 bytes, and is never 0."""
    return 1 + int.from_bytes(hashlib.sha256(fingerprints).digest()[:3])
