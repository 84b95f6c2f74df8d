"""The node's tables. Times are Unix seconds.

A picture is a member of every group that it was taught in. The one in the latest round gives it
its label, and covers the others, which count again if that round is dropped.
"""

from pathlib import Path

from sqlalchemy import (
    JSON,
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
    true,
)

from fogsieve.service.database import Format

metadata = MetaData()
FORMAT = Format(metadata, "node_2", Path(__file__).parent / "migrations")

# One row, once the node has joined.
membership = Table(
    "membership",
    metadata,
    Column("disk", Integer, nullable=False),
    Column("token", Text, nullable=False),  # as it was given
    Column("address", Text, nullable=False),
    Column("terms", LargeBinary, nullable=False),  # the Terms message last heard
    Column("spaces", LargeBinary),  # and the Spaces message
    Column("last", LargeBinary),  # the Receipt at which node and server last agreed
    Column("keeps_pictures", Boolean, nullable=False, default=True),
)

# At most one row.
head = Table("head", metadata, Column("data", LargeBinary, nullable=False))

readings = Table(
    "readings",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Integer, nullable=False),
)

rounds = Table(
    "rounds",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("id", Integer, nullable=False, unique=True),  # random; what the server knows it by
    # The id that callers know it by. What closes by itself goes on in a round of the same ticket.
    Column("ticket", Text, nullable=False, index=True),
    Column("ended", Boolean, nullable=False, default=False),  # its caller closed the ticket
    Column("opened", Double, nullable=False),
    Column("touched", Double, nullable=False),  # by an upload
    Column("images", Integer, nullable=False, default=0),  # accepted into it
    Column("moved", JSON, nullable=False, default={}),  # how many of those left which class
    Column("rank", Integer, index=True),  # rises in the order of closing; null while it is open
    Column("stored_as", Integer),  # its id on the server
    Column("refusal", Text),
    Column("learned", Boolean, nullable=False, default=False, index=True),
    Column("regression", Text),  # what the head that learned it did to older classes
    sqlite_autoincrement=True,
)

groups = Table(
    "groups",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("id", Integer, nullable=False, unique=True),  # random; what the server knows it by
    Column("round", ForeignKey("rounds.number", ondelete="CASCADE"), index=True),
    Column("key", Text, nullable=False, default="", index=True),
    Column("label", Text, nullable=False, default=""),
    Column("known", Boolean, nullable=False, default=False),  # the head had its class
    Column("fate", Integer, nullable=False, default=0),  # see link.proto
    Column("images", Integer, nullable=False, default=0),  # members that no later group covers
    Column("due", Integer, nullable=False, default=1, index=True),  # edits since it was packed
    Column("revision", Integer),  # of its roster; null until it is packed
    Column("parcel", ForeignKey("parcels.number", ondelete="SET NULL"), index=True),
    Column("selected", Integer, nullable=False, default=0),
    Column("retained", Integer, nullable=False, default=0),
    Column("created", Boolean, nullable=False, default=False),  # these two as its Receipt said
    Column("revived", Boolean, nullable=False, default=False),
    sqlite_autoincrement=True,
)

images = Table(
    "images",
    metadata,
    Column("number", Integer, primary_key=True),
    # Only a fingerprint, for a picture that the node knows from the server's ledger alone.
    Column("hash", LargeBinary, nullable=False, unique=True),
    Column("group", ForeignKey("groups.number", ondelete="CASCADE"), index=True),  # its latest
    Column("name", Text),  # of its file, or its camera and region
    Column("held_back", Boolean, nullable=False, default=False),
    # For an image of a known class: the head's answer before learning it, as a label's key,
    # and how many images that head had learned from.
    Column("guess", Text),
    Column("guessed_with", Integer),
)
Index("ix_images_held_back", images.c.group, sqlite_where=images.c.held_back == true())


# See features/copies.py.
copies = Table(
    "copies",
    metadata,
    Column("image", ForeignKey("images.number", ondelete="CASCADE"), primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

# The disk budget forgets copies and then these, and the picture stays known.
vectors = Table(
    "vectors",
    metadata,
    Column("image", ForeignKey("images.number", ondelete="CASCADE"), primary_key=True),
    Column("space", Text, primary_key=True),  # its fingerprint
    Column("vector", LargeBinary, nullable=False),  # little-endian float32
)

# What the server has, or is about to get, of a group in a feature space.
summaries = Table(
    "summaries",
    metadata,
    Column("group", ForeignKey("groups.number", ondelete="CASCADE"), primary_key=True),
    Column("space", Text, primary_key=True),
    Column("revision", Integer),  # null until it is packed, and 0 if that was without vectors
    Column("missing", Integer, nullable=False, default=0),  # pictures that it leaves out
    Column("stale", Integer, nullable=False, default=1),  # counts reasons to look at it again
    Index("ix_summaries_stale", "space", "stale"),
)

members = Table(
    "members",
    metadata,
    Column("image", ForeignKey("images.number", ondelete="CASCADE"), primary_key=True),
    Column("group", ForeignKey("groups.number", ondelete="CASCADE"), primary_key=True, index=True),
    sqlite_with_rowid=False,
)

# Duplicates, until the server has confirmed that they still have the label that they came with.
repeats = Table(
    "repeats",
    metadata,
    Column("image", ForeignKey("images.number", ondelete="CASCADE"), primary_key=True),
    Column("round", ForeignKey("rounds.number", ondelete="CASCADE"), nullable=False, index=True),
    Column("label", Text, nullable=False),
)

# The outbox: parcels that the server has not yet answered, in order.
parcels = Table(
    "parcels",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("id", LargeBinary, nullable=False),
    Column("created", Double, nullable=False),
    Column("body", LargeBinary, nullable=False),
    sqlite_autoincrement=True,
)
