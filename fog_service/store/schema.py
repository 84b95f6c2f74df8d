"""The node's tables. Times are Unix seconds."""

from pathlib import Path

from sqlalchemy import (
    Boolean,
    Column,
    Double,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

from fogsieve.service.database import Format

metadata = MetaData()
FORMAT = Format(metadata, "node_1", Path(__file__).parent / "migrations")

# One row, once the node has joined.
membership = Table(
    "membership",
    metadata,
    Column("disk", Integer, nullable=False),
    Column("token", Text, nullable=False),  # as it was given
    Column("address", Text, nullable=False),
    Column("terms", LargeBinary, nullable=False),  # the Terms message last heard
    Column("space", LargeBinary),  # the Space message of the vectors held
)

# At most one row.
head = Table("head", metadata, Column("data", LargeBinary, nullable=False))

readings = Table(
    "readings",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Integer, nullable=False),
)

# A group is due while it is closed and `packed` is behind `revision`.
groups = Table(
    "groups",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("id", Integer, nullable=False, unique=True),  # random; what the server knows it by
    Column("round", Integer, nullable=False, index=True),
    Column("key", Text, nullable=False, index=True),
    Column("label", Text, nullable=False),
    Column("opened", Double, nullable=False),
    Column("open", Boolean, nullable=False, index=True),
    Column("images", Integer, nullable=False, default=0),
    Column("revision", Integer, nullable=False, default=1),
    Column("packed", Integer, nullable=False, default=0),
    Column("parcel", Integer, index=True),  # the number of the one that holds that revision
    Column("selected", Integer, nullable=False, default=0),
    Column("retained", Integer, nullable=False, default=0),
    sqlite_autoincrement=True,
)

images = Table(
    "images",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("hash", LargeBinary, nullable=False, unique=True),
    Column("group", ForeignKey("groups.number", ondelete="CASCADE"), nullable=False, index=True),
    Column("held_back", Boolean, nullable=False, default=False),
    # For an image of a known class: the head's answer before learning it, as a label's key,
    # and how many images that head had learned from.
    Column("guess", Text),
    Column("guessed_with", Integer),
    Column("vector", LargeBinary, nullable=False),  # little-endian float32
)

# Every parcel made, in order. Those not yet delivered are the outbox.
parcels = Table(
    "parcels",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("id", LargeBinary, nullable=False, index=True),
    Column("round", Integer, nullable=False),
    Column("created", Double, nullable=False),
    Column("opened", Double),  # when its first image was accepted, if it has new ones
    Column("refusal", Text, index=True),
    Column("body", LargeBinary, nullable=False),
    sqlite_autoincrement=True,
)

# The outbox, apart from the bodies so that a receipt rewrites nothing large.
outbox = Table(
    "outbox",
    metadata,
    Column("parcel", ForeignKey("parcels.number", ondelete="CASCADE"), primary_key=True),
)
