"""The server's tables. Times are Unix seconds."""

from pathlib import Path

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)

from fogsieve.service.database import Format

metadata = MetaData()
FORMAT = Format(metadata, "server_3", Path(__file__).parent / "migrations")

# One row. marks.py explains the columns from `change` on.
store = Table(
    "store",
    metadata,
    Column("backbone", Text, nullable=False),
    Column("profile", JSON, nullable=False),
    Column("seed", BigInteger, nullable=False),
    Column("space", JSON(none_as_null=True)),  # fixed by the first parcel, changed by a move
    Column("move", JSON(none_as_null=True)),  # see marks.Move
    Column("certificate", LargeBinary, nullable=False),
    Column("private_key", LargeBinary, nullable=False),
    Column("change", BigInteger, nullable=False, default=0),
    Column("wanted", BigInteger, nullable=False, default=0),  # a round was complete
    Column("forced", BigInteger, nullable=False, default=0),  # a head must go out
    Column("undone", BigInteger, nullable=False, default=0),  # old weights must go
    Column("trained", BigInteger, nullable=False, default=0),
    Column("orders", BigInteger, nullable=False, default=0),  # counts drops and revocations
    Column("head", Integer),  # the current version
    Column("held", Boolean, nullable=False, default=False),
    Column("error", Text),  # why the last training run failed
)

nodes = Table(
    "nodes",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    # SHA-256 of the secret in use, and of a newer one that replaces it when first used.
    Column("secret", LargeBinary, index=True),
    Column("invited", LargeBinary, index=True),
    Column("receipt", LargeBinary),  # the Receipt message of its last parcel
    Column("session", BigInteger),  # of the stream that is open
    Column("run", BigInteger),  # of the process at its other end
    Column("roll_call", Boolean, nullable=False, default=False),  # that process is to speak up
    Column("outdated", Boolean, nullable=False, default=False),  # it last dialled in too old a way
    Column("census", JSON(none_as_null=True)),  # the space for which it is to report its holdings
    Column("holdings", JSON(none_as_null=True)),  # these two as in link.proto
    Column("fetching", JSON(none_as_null=True)),
    Column("clone_seen", Double),  # when a second process last claimed to be it
    Column("clone_disk", BigInteger),
    Column("last_seen", Double),
    Column("online_until", Double, nullable=False, default=0),
    Column("disk", BigInteger),
    Column("quality", JSON(none_as_null=True)),
    Column("regions", JSON(none_as_null=True)),  # each a SiteRegion
)

# The last readings of each disk that a node has had, so that totals outlive a wiped one.
disks = Table(
    "disks",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("node", ForeignKey("nodes.id"), primary_key=True),  # a clone has the same disk id
    Column("readings", JSON, nullable=False),
)

# What has arrived of each node's unfinished parcel.
pieces = Table(
    "pieces",
    metadata,
    Column("node", ForeignKey("nodes.id"), primary_key=True),
    Column("start", BigInteger, primary_key=True),
    Column("parcel", LargeBinary, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

# What each node's next parcel builds on. Groups are stored decoded, and do not depend on it.
directions = Table(
    "directions",
    metadata,
    Column("node", ForeignKey("nodes.id"), primary_key=True),
    Column("data", LargeBinary, nullable=False),  # coding.directions.Directions
)

# A class whose pictures have all moved to others stays, unlisted, so that the move can be undone.
classes = Table(
    "classes",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("images", BigInteger, nullable=False, default=0),  # these two are its groups' sums
    Column("vectors", BigInteger, nullable=False, default=0),
    Column("losses", BigInteger, nullable=False, default=0),  # counts all edits but new groups
    Column("revived", Double),  # when a node that had not heard of its deletion taught it again
    Column("revived_by", Text),
    sqlite_autoincrement=True,  # or a new class could take a deleted one's id
)

aliases = Table(
    "aliases",
    metadata,
    Column("key", Text, primary_key=True),
    Column("class_id", ForeignKey("classes.id", ondelete="CASCADE"), nullable=False, index=True),
)

# The names of deleted classes, until they are taught again.
deletions = Table(
    "deletions",
    metadata,
    Column("key", Text, primary_key=True),
    Column("time", Double, nullable=False),
)

rounds = Table(
    "rounds",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("node", ForeignKey("nodes.id"), nullable=False),
    Column("token", BigInteger, nullable=False),  # the node's own id for it
    Column("received", Double, nullable=False),
    UniqueConstraint("node", "token"),
    sqlite_autoincrement=True,
)

# A dropped or deleted group keeps its row, with no class, so that no resend can bring it back.
groups = Table(
    "groups",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("node", ForeignKey("nodes.id"), nullable=False),
    Column("fate", Integer, nullable=False, default=0),  # see link.proto
    Column("round", ForeignKey("rounds.id"), index=True),
    Column("class_id", ForeignKey("classes.id")),
    Column("revision", BigInteger, nullable=False),  # of its roster
    Column("change", BigInteger, nullable=False),  # at which it first arrived
    Column("size", Integer, nullable=False, default=0),  # the pictures that it was taught with
    Column("images", Integer, nullable=False, default=0),  # those that no other group covers
    Column("untold", Boolean, nullable=False, default=False, index=True),  # dropped, node unaware
    Column("roster", LargeBinary),
    Index("ix_groups_class_id_change", "class_id", "change"),
)

# A group's vectors in one feature space.
summaries = Table(
    "summaries",
    metadata,
    Column("group_id", ForeignKey("groups.id"), primary_key=True),
    Column("space", Text, primary_key=True),  # its fingerprint
    Column("revision", BigInteger, nullable=False),
    Column("missing", Integer, nullable=False),  # pictures that its node could not give
    Column("vectors", Integer, nullable=False),
    Column("data", LargeBinary),  # coding.parcels.Retained; null if all are missing
)

# The spaces that the fleet has left, or began to move to.
other_spaces = Table(
    "other_spaces",
    metadata,
    Column("fingerprint", Text, primary_key=True),
    Column("backbone", Text, nullable=False),
    Column("removed", Boolean, nullable=False, default=False),  # its vectors
)

# Backbones as ONNX files, for the nodes that lack them.
exports = Table(
    "exports",
    metadata,
    Column("fingerprint", Text, primary_key=True),
    Column("backbone", Text, nullable=False),
    Column("header", LargeBinary, nullable=False),  # a Piece message with no data
)
export_blocks = Table(
    "export_blocks",
    metadata,
    Column("fingerprint", ForeignKey("exports.fingerprint", ondelete="CASCADE"), primary_key=True),
    Column("start", BigInteger, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

# A picture that a later group was taught with too, and that so no longer counts in the earlier.
covers = Table(
    "covers",
    metadata,
    Column("earlier", BigInteger, primary_key=True),
    Column("picture", BigInteger, primary_key=True),
    Column("later", ForeignKey("groups.id"), primary_key=True, index=True),
)

heads = Table(
    "heads",
    metadata,
    Column("version", Integer, primary_key=True, autoincrement=False),
    Column("digest", LargeBinary, nullable=False, index=True),
    Column("created", Double, nullable=False),
    Column("classes", Integer, nullable=False),
    Column("images", BigInteger, nullable=False),
    Column("added", JSON, nullable=False),  # class names
    Column("removed", JSON, nullable=False),
    Column("balance_seconds", Double, nullable=False),
    Column("train_seconds", Double, nullable=False),
    Column("data", LargeBinary, nullable=False),  # head.Head
)
