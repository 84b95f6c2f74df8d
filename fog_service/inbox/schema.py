"""The inbox's tables, in a file of their own so that they can give way. Times are Unix seconds."""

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
FORMAT = Format(metadata, "inbox_1", Path(__file__).parent / "migrations")

WAITING, LABELLED, DISMISSED = "waiting", "labelled", "dismissed"

# A picture that is labelled or dismissed stays here, so that its twins are not asked about.
items = Table(
    "items",
    metadata,
    Column("hash", LargeBinary, primary_key=True),  # of the original
    Column("name", Text, nullable=False),
    Column("camera", Text),
    Column("region", Text),
    Column("stream", Text, nullable=False, index=True),  # see intake.Sight
    Column("arrived", Double, nullable=False),
    Column("seen", Integer, nullable=False, default=1),  # itself and its twins
    Column("state", Text, nullable=False, default=WAITING),
    Column("settled", Double),  # when it was labelled or dismissed
    Column("lot", Double, nullable=False),  # drawn at random, from 0 to 1
    Column("sampled", Boolean, nullable=False),  # it is one of the random sample
    Column("isolation", Double, nullable=False),  # its distance from its stream, as it arrived
    Column("space", Text, nullable=False),  # the fingerprint of its vector and sketch
    Column("sketch", LargeBinary, nullable=False),  # see likeness.py
)


def _part(name: str) -> Table:
    """Something large that an item may have, kept apart so that scanning the items is quick."""
    item: Column[bytes] = Column(
        "hash", ForeignKey("items.hash", ondelete="CASCADE"), primary_key=True
    )
    return Table(name, metadata, item, Column("data", LargeBinary, nullable=False))


copies = _part("copies")  # see features/copies.py
vectors = _part("vectors")  # little-endian float32
thumbnails = _part("thumbnails")  # see likeness.py

# How the head answered each picture, just before it was first labelled.
marks = Table(
    "marks",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("hash", LargeBinary, nullable=False, index=True),
    Column("time", Double, nullable=False),
    Column("sampled", Boolean, nullable=False),
    Column("space", Text, nullable=False),
    Column("guess", Text),  # null for a region that had no state
    Column("learned", Integer, nullable=False),  # pictures, by that head
    Column("estimate", Double),  # of its accuracy
)
