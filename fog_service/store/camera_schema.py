"""The tables of cameras and events, in a file of their own so that no event waits for an upload."""

from pathlib import Path

from sqlalchemy import (
    JSON,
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
FORMAT = Format(metadata, "cameras_1", Path(__file__).parent / "camera_migrations")

cameras = Table(
    "cameras",
    metadata,
    Column("name", Text, primary_key=True),
    Column("source", Text),  # as given, password and all; null for a camera that posts
    Column("secret", Text, nullable=False),
)

regions = Table(
    "regions",
    metadata,
    Column("camera", ForeignKey("cameras.name", ondelete="CASCADE"), primary_key=True),
    Column("name", Text, primary_key=True),
    Column("position", Integer, nullable=False),
    Column("box", JSON, nullable=False),
    Column("classes", JSON, nullable=False),  # [name, the class's id or null] for each
    Column("state", JSON),
    # Of the picture that gave the state, so that a new head can be applied after a restart.
    Column("vector", LargeBinary),  # little-endian float32
    Column("space", Text),  # the fingerprint of its feature space
)

events = Table(
    "events",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("time", Double, nullable=False),
    Column("camera", Text, nullable=False),
    Column("region", Text, nullable=False),
    Column("label", Text),
    Column("previous", Text),
    Column("confidence", Double),
    Column("unknown", Boolean, nullable=False),
    Column("head", Integer),
    Column("online", Boolean, nullable=False),
    sqlite_autoincrement=True,
)

outlets = Table(
    "outlets",
    metadata,
    Column("name", Text, primary_key=True),
    Column("delivered", Integer, nullable=False),  # the id of the last event
    Column("notes", JSON, nullable=False),  # what else the outlet must remember
)
