"""The server's tables. Times are Unix seconds."""

from pathlib import Path

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)

from fogsieve.service.database import Format

metadata = MetaData()
FORMAT = Format(metadata, "server_1", Path(__file__).parent / "migrations")

# One row. marks.py explains the columns from `change` on.
store = Table(
    "store",
    metadata,
    Column("backbone", Text, nullable=False),
    Column("profile", JSON, nullable=False),
    Column("seed", BigInteger, nullable=False),
    Column("space", JSON(none_as_null=True)),  # fixed by the first parcel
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
    Column("parcel", LargeBinary),  # the last one taken in
    Column("change", BigInteger, nullable=False, default=0),
    Column("refusal", Text),  # of that parcel
    Column("session", BigInteger),  # of the stream that is open
    Column("last_seen", Double),
    Column("online_until", Double, nullable=False, default=0),
    Column("disk", BigInteger),
    Column("quality", JSON(none_as_null=True)),
)

# The last readings of each disk that a node has had, so that totals outlive a wiped one.
disks = Table(
    "disks",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("node", ForeignKey("nodes.id"), nullable=False),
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

classes = Table(
    "classes",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    sqlite_autoincrement=True,  # or a new class could take a deleted one's id
)

aliases = Table(
    "aliases",
    metadata,
    Column("key", Text, primary_key=True),
    Column("class_id", ForeignKey("classes.id", ondelete="CASCADE"), nullable=False, index=True),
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

# An emptied group keeps its row, with no class, so that no resend can bring it back.
groups = Table(
    "groups",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("node", ForeignKey("nodes.id"), nullable=False),
    Column("round", ForeignKey("rounds.id"), index=True),
    Column("class_id", ForeignKey("classes.id"), index=True),
    Column("revision", BigInteger, nullable=False),
    Column("change", BigInteger, nullable=False),  # at which it first arrived
    Column("images", Integer, nullable=False),
    Column("vectors", Integer, nullable=False),
    Column("untold", Boolean, nullable=False, default=False, index=True),  # dropped, node unaware
    Column("data", LargeBinary),  # codecs.Retained
)

heads = Table(
    "heads",
    metadata,
    Column("version", Integer, primary_key=True, autoincrement=False),
    Column("digest", LargeBinary, nullable=False, index=True),
    Column("created", Double, nullable=False),
    Column("classes", Integer, nullable=False),
    Column("images", BigInteger, nullable=False),
    Column("balance_seconds", Double, nullable=False),
    Column("train_seconds", Double, nullable=False),
    Column("data", LargeBinary, nullable=False),  # head.Head
)
