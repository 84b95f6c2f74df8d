"""The catalogue takes in the inbox, cameras and events. The token and the head move to files.

The rows of the two other databases follow in `store/former_files.py`.
"""

from pathlib import Path

import sqlalchemy as sa
from alembic import op

from fog_service.store import files
from fog_service.store.membership import Stored

revision = "node_3"
down_revision = "node_2"

STATEMENTS = """
CREATE TABLE link (disk INTEGER NOT NULL, last BLOB);
INSERT INTO link SELECT disk, last FROM membership;
DROP TABLE membership;
DROP TABLE head;
ALTER TABLE images ADD COLUMN camera TEXT;
ALTER TABLE images ADD COLUMN region TEXT;
ALTER TABLE images ADD COLUMN time DOUBLE;
ALTER TABLE images ADD COLUMN touched INTEGER NOT NULL DEFAULT 0;
ALTER TABLE images ADD COLUMN blank BOOLEAN NOT NULL DEFAULT 0;
ALTER TABLE images ADD COLUMN scene JSON;
ALTER TABLE rounds ADD COLUMN head INTEGER;
ALTER TABLE members ADD COLUMN lists BOOLEAN NOT NULL DEFAULT 1;
CREATE TABLE directions (space TEXT NOT NULL PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE inbox (
    image INTEGER NOT NULL PRIMARY KEY, stream TEXT NOT NULL, seen INTEGER NOT NULL,
    dismissed BOOLEAN NOT NULL, lot DOUBLE NOT NULL, sampled BOOLEAN NOT NULL,
    isolation DOUBLE NOT NULL, thumbnail BLOB NOT NULL,
    FOREIGN KEY (image) REFERENCES images (number) ON DELETE CASCADE);
CREATE TABLE marks (
    number INTEGER NOT NULL PRIMARY KEY, image INTEGER NOT NULL, sampled BOOLEAN NOT NULL,
    space TEXT NOT NULL, guess TEXT, learned INTEGER NOT NULL, estimate DOUBLE, UNIQUE (image),
    FOREIGN KEY (image) REFERENCES images (number) ON DELETE CASCADE);
CREATE TABLE cameras (
    name TEXT NOT NULL PRIMARY KEY, source TEXT, secret TEXT NOT NULL, longest_silence DOUBLE,
    reference BLOB, shifts JSON);
CREATE TABLE regions (
    camera TEXT NOT NULL, name TEXT NOT NULL, position INTEGER NOT NULL, box JSON NOT NULL,
    classes JSON NOT NULL, drawn_at JSON, hold DOUBLE, state JSON, image INTEGER,
    counting BOOLEAN NOT NULL DEFAULT 0, finder BLOB, finder_of BLOB, added_after INTEGER,
    PRIMARY KEY (camera, name),
    FOREIGN KEY (camera) REFERENCES cameras (name) ON DELETE CASCADE,
    FOREIGN KEY (image) REFERENCES images (number) ON DELETE SET NULL);
CREATE TABLE marked (
    number INTEGER NOT NULL PRIMARY KEY, frame INTEGER NOT NULL, crop INTEGER, box JSON,
    mirrored BLOB, space TEXT, UNIQUE (crop),
    FOREIGN KEY (frame) REFERENCES images (number) ON DELETE CASCADE,
    FOREIGN KEY (crop) REFERENCES images (number) ON DELETE CASCADE);
CREATE INDEX ix_marked_frame ON marked (frame);
CREATE TABLE events (
    id INTEGER NOT NULL PRIMARY KEY, time DOUBLE NOT NULL, camera TEXT NOT NULL,
    region TEXT NOT NULL, label TEXT, previous TEXT, confidence DOUBLE, unknown BOOLEAN NOT NULL,
    head INTEGER, online BOOLEAN NOT NULL, counts JSON, unnamed INTEGER);
CREATE INDEX ix_events_place ON events (camera, region, time);
CREATE TABLE uptime (began DOUBLE NOT NULL PRIMARY KEY, ended DOUBLE NOT NULL);
CREATE TABLE event_pictures (
    event INTEGER NOT NULL PRIMARY KEY, image INTEGER NOT NULL, stored INTEGER NOT NULL,
    FOREIGN KEY (event) REFERENCES events (id) ON DELETE CASCADE,
    FOREIGN KEY (image) REFERENCES images (number) ON DELETE CASCADE);
CREATE INDEX ix_event_pictures_image ON event_pictures (image);
CREATE TABLE outlets (
    name TEXT NOT NULL PRIMARY KEY, delivered INTEGER NOT NULL, notes JSON NOT NULL);
CREATE TABLE set_aside (
    event INTEGER NOT NULL, outlet TEXT NOT NULL, reason TEXT NOT NULL, resend BOOLEAN NOT NULL,
    PRIMARY KEY (event, outlet), FOREIGN KEY (event) REFERENCES events (id) ON DELETE CASCADE);
CREATE TABLE recipients (
    name TEXT NOT NULL PRIMARY KEY, url TEXT NOT NULL, service TEXT NOT NULL,
    pictures BOOLEAN NOT NULL, problems BOOLEAN NOT NULL);
CREATE TABLE rules (
    id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, camera TEXT NOT NULL, region TEXT NOT NULL,
    condition JSON NOT NULL, seconds DOUBLE NOT NULL, quiet DOUBLE NOT NULL, recipient TEXT,
    seen INTEGER NOT NULL, episode JSON NOT NULL,
    FOREIGN KEY (camera, region) REFERENCES regions (camera, name)
        ON DELETE CASCADE ON UPDATE CASCADE,
    FOREIGN KEY (recipient) REFERENCES recipients (name) ON DELETE CASCADE);
CREATE TABLE camera_troubles (
    camera TEXT NOT NULL PRIMARY KEY, episodes JSON NOT NULL,
    FOREIGN KEY (camera) REFERENCES cameras (name) ON DELETE CASCADE);
CREATE TABLE messages (
    id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, recipient TEXT NOT NULL, time DOUBLE NOT NULL,
    text TEXT NOT NULL, event INTEGER, sent DOUBLE, refusal TEXT,
    FOREIGN KEY (recipient) REFERENCES recipients (name) ON DELETE CASCADE);
CREATE INDEX ix_messages_recipient ON messages (recipient);
CREATE INDEX ix_images_origin ON images (camera, region) WHERE camera IS NOT NULL;
CREATE INDEX ix_inbox_stream ON inbox (stream);
CREATE INDEX ix_regions_image ON regions (image)
"""


def upgrade() -> None:
    connection = op.get_bind()
    folder = Path(connection.engine.url.database or "").parent
    if row := connection.execute(sa.text("SELECT * FROM membership")).first():
        stored = Stored(
            **{name: value for name, value in row._asdict().items() if value is not None}
        )
        files.write(folder / files.MEMBERSHIP, stored.model_dump_json().encode())
    files.write(folder / files.HEAD, connection.scalar(sa.text("SELECT data FROM head")))
    for statement in STATEMENTS.split(";"):
        connection.execute(sa.text(statement))
