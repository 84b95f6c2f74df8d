"""The node's tables. Times are Unix seconds.

`images` is the catalogue: one record of each picture that the node holds, with a label or without.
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
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
    true,
)

from fogsieve.service.database import Format

metadata = MetaData()
FORMAT = Format(metadata, "node_3", Path(__file__).parent / "migrations")

# One row.
link = Table(
    "link",
    metadata,
    Column("disk", Integer, nullable=False),  # random; tells the server that the totals began anew
    Column("last", LargeBinary),  # the Receipt at which node and server last agreed
)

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
    Column("head", Integer),  # the version of the head that the node held then, if it knows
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
    Column("camera", Text),  # these two are its origin; null for a file
    Column("region", Text),
    Column("time", Double),  # when it came; null if that was before version 0.3.0
    Column("blank", Boolean, nullable=False, server_default=text("0")),  # see `Picture`
    Column("scene", JSON(none_as_null=True)),  # a `Scene`, for a counting region's picture
    # When it came or last changed hands, by the clock of `catalogue.RUNNING`.
    Column("touched", Integer, nullable=False, server_default=text("0")),
)
Index("ix_images_origin", images.c.camera, images.c.region, sqlite_where=text("camera IS NOT NULL"))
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
    # This label puts its class on the list of the picture's region, until the user sets that list.
    Column("lists", Boolean, nullable=False, server_default=text("1")),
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

# What the next parcel builds on. At most one row.
directions = Table(
    "directions",
    metadata,
    Column("space", Text, primary_key=True),
    Column("data", LargeBinary, nullable=False),  # coding.directions.Directions
)

# The pictures that came without a label. One waits while it has none, and is not dismissed.
inbox = Table(
    "inbox",
    metadata,
    Column("image", ForeignKey("images.number", ondelete="CASCADE"), primary_key=True),
    Column("stream", Text, nullable=False, index=True),  # see inbox/intake.py
    Column("seen", Integer, nullable=False, default=1),  # itself and its twins
    Column("dismissed", Boolean, nullable=False, default=False),
    Column("lot", Double, nullable=False),  # drawn at random, from 0 to 1
    Column("sampled", Boolean, nullable=False),  # it is one of the random sample
    Column("isolation", Double, nullable=False),  # its distance from its stream, as it arrived
    Column("thumbnail", LargeBinary, nullable=False),  # empty for a file, which has no twins
)

# How the head answered each picture of the inbox, just before it was first labelled.
marks = Table(
    "marks",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("image", ForeignKey("images.number", ondelete="CASCADE"), nullable=False, unique=True),
    Column("sampled", Boolean, nullable=False),
    Column("space", Text, nullable=False),
    Column("guess", Text),  # null for a region that had no state
    Column("learned", Integer, nullable=False),  # pictures, by that head
    Column("estimate", Double),  # of its accuracy
)

cameras = Table(
    "cameras",
    metadata,
    Column("name", Text, primary_key=True),
    Column("source", Text),  # as given, password and all; null for a camera that posts
    Column("secret", Text, nullable=False),
    Column("longest_silence", Double),  # in seconds
    Column("reference", LargeBinary),  # these two are those of a cameras.view.View
    Column("shifts", JSON),  # its base and its shift
)

regions = Table(
    "regions",
    metadata,
    Column("camera", ForeignKey("cameras.name", ondelete="CASCADE"), primary_key=True),
    Column("name", Text, primary_key=True),
    Column("position", Integer, nullable=False),
    Column("box", JSON, nullable=False),
    Column("classes", JSON, nullable=False, default=[]),  # each a class_list.Entry
    Column("drawn_at", JSON),  # the camera's shift then
    Column("hold", Double),  # in seconds; null for the default
    Column("counting", Boolean, nullable=False, server_default=text("0")),  # it counts things
    Column("finder", LargeBinary),  # its weights,
    Column("finder_of", LargeBinary),  # and a digest of the marks that they were made for
    Column("state", JSON),
    # The last event before it was added. Earlier ones are of another region with this name.
    Column("added_after", Integer, default=text("(SELECT max(id) FROM events)")),
    # The last posted picture, to which new heads are applied.
    Column("image", ForeignKey("images.number", ondelete="SET NULL"), index=True),
)

# What has been marked in counting regions' pictures. A mark counts while its crop has a label.
marked = Table(
    "marked",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("frame", ForeignKey("images.number", ondelete="CASCADE"), nullable=False, index=True),
    # The rest are null in a row which says that the frame was taught as empty.
    Column("crop", ForeignKey("images.number", ondelete="CASCADE"), unique=True),
    Column("box", JSON(none_as_null=True)),
    # The vector of the crop's mirror image, from which the region also learns to name things.
    Column("mirrored", LargeBinary),
    Column("space", Text),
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
    Column("counts", JSON(none_as_null=True)),
    Column("unnamed", Integer),
    Column("head", Integer),
    Column("online", Boolean, nullable=False),
)
Index("ix_events_place", events.c.camera, events.c.region, events.c.time)

# When the node was running, and watching its cameras.
uptime = Table(
    "uptime",
    metadata,
    Column("began", Double, primary_key=True),
    Column("ended", Double, nullable=False),
)

event_pictures = Table(
    "event_pictures",
    metadata,
    Column("event", ForeignKey("events.id", ondelete="CASCADE"), primary_key=True),
    Column("image", ForeignKey("images.number", ondelete="CASCADE"), nullable=False, index=True),
    Column("stored", Integer, nullable=False),  # by the clock of `catalogue.RUNNING`
)

outlets = Table(
    "outlets",
    metadata,
    Column("name", Text, primary_key=True),
    Column("delivered", Integer, nullable=False),  # the id of the last event
    Column("notes", JSON, nullable=False),  # what else the outlet must remember
)

# Events that an outlet's other end has refused for good.
set_aside = Table(
    "set_aside",
    metadata,
    Column("event", ForeignKey("events.id", ondelete="CASCADE"), primary_key=True),
    Column("outlet", Text, primary_key=True),
    Column("reason", Text, nullable=False),
    Column("resend", Boolean, nullable=False, default=False),  # the user has asked for that
)

recipients = Table(
    "recipients",
    metadata,
    Column("name", Text, primary_key=True),
    Column("url", Text, nullable=False),  # Apprise's, secrets and all
    Column("service", Text, nullable=False),  # its name
    Column("pictures", Boolean, nullable=False),
    Column("problems", Boolean, nullable=False),
)

rules = Table(
    "rules",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("camera", Text, nullable=False),
    Column("region", Text, nullable=False),
    Column("condition", JSON, nullable=False),  # a messages.conditions.Condition
    Column("seconds", Double, nullable=False),
    Column("quiet", Double, nullable=False),
    Column("recipient", ForeignKey("recipients.name", ondelete="CASCADE")),  # null for all
    Column("seen", Integer, nullable=False),  # the id of the last event that it has taken in
    Column("episode", JSON, nullable=False),  # a messages.episode.Episode
    ForeignKeyConstraint(
        ["camera", "region"],
        ["regions.camera", "regions.name"],
        ondelete="CASCADE",
        onupdate="CASCADE",
    ),
    sqlite_autoincrement=True,
)

camera_troubles = Table(
    "camera_troubles",
    metadata,
    Column("camera", ForeignKey("cameras.name", ondelete="CASCADE"), primary_key=True),
    Column("episodes", JSON, nullable=False),  # one for each kind of trouble
)

# One waits until it is sent, or set aside with a refusal.
messages = Table(
    "messages",
    metadata,
    Column("id", Integer, primary_key=True),
    Column(
        "recipient", ForeignKey("recipients.name", ondelete="CASCADE"), nullable=False, index=True
    ),
    Column("time", Double, nullable=False),
    Column("text", Text, nullable=False),
    Column("event", Integer),  # whose picture goes with it
    Column("sent", Double),
    Column("refusal", Text),
    sqlite_autoincrement=True,
)
