"""Rounds get a table, pictures a history, and vectors a table of their own.

Delivered parcels are no longer kept. The outbox is packed again from the vectors, and the node
compares ledgers with its server when they first meet. It was promised that no pictures are stored,
so it keeps none until it is told to.
"""

import sqlalchemy as sa
from alembic import op

from fogsieve.v1 import link_pb2 as pb

revision = "node_2"
down_revision = "node_1"

STATEMENTS = """
ALTER TABLE membership ADD COLUMN last BLOB;
ALTER TABLE membership ADD COLUMN keeps_pictures BOOLEAN NOT NULL DEFAULT 0;
ALTER TABLE groups RENAME TO old_groups;
ALTER TABLE images RENAME TO old_images;
ALTER TABLE parcels RENAME TO old_parcels;

CREATE TABLE parcels (
    number INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, id BLOB NOT NULL, created DOUBLE NOT NULL,
    body BLOB NOT NULL);
CREATE TABLE rounds (
    number INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, id INTEGER NOT NULL, ticket TEXT NOT NULL,
    ended BOOLEAN NOT NULL, opened DOUBLE NOT NULL, touched DOUBLE NOT NULL,
    images INTEGER NOT NULL, moved JSON NOT NULL, rank INTEGER, stored_as INTEGER, refusal TEXT,
    learned BOOLEAN NOT NULL, regression TEXT, UNIQUE (id));
CREATE TABLE groups (
    number INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, id INTEGER NOT NULL, round INTEGER,
    "key" TEXT NOT NULL, label TEXT NOT NULL, known BOOLEAN NOT NULL, fate INTEGER NOT NULL,
    images INTEGER NOT NULL, due INTEGER NOT NULL, revision INTEGER, parcel INTEGER,
    selected INTEGER NOT NULL, retained INTEGER NOT NULL, created BOOLEAN NOT NULL,
    revived BOOLEAN NOT NULL, UNIQUE (id),
    FOREIGN KEY (round) REFERENCES rounds (number) ON DELETE CASCADE,
    FOREIGN KEY (parcel) REFERENCES parcels (number) ON DELETE SET NULL);
CREATE TABLE images (
    number INTEGER NOT NULL PRIMARY KEY, hash BLOB NOT NULL, "group" INTEGER, name TEXT,
    held_back BOOLEAN NOT NULL, guess TEXT, guessed_with INTEGER, UNIQUE (hash),
    FOREIGN KEY ("group") REFERENCES groups (number) ON DELETE CASCADE);
CREATE TABLE copies (
    image INTEGER NOT NULL PRIMARY KEY, data BLOB NOT NULL,
    FOREIGN KEY (image) REFERENCES images (number) ON DELETE CASCADE);
CREATE TABLE vectors (
    image INTEGER NOT NULL, space TEXT NOT NULL, vector BLOB NOT NULL, PRIMARY KEY (image, space),
    FOREIGN KEY (image) REFERENCES images (number) ON DELETE CASCADE);
CREATE TABLE summaries (
    "group" INTEGER NOT NULL, space TEXT NOT NULL, revision INTEGER, missing INTEGER NOT NULL,
    stale INTEGER NOT NULL, PRIMARY KEY ("group", space),
    FOREIGN KEY ("group") REFERENCES groups (number) ON DELETE CASCADE);
CREATE TABLE members (
    image INTEGER NOT NULL, "group" INTEGER NOT NULL, PRIMARY KEY (image, "group"),
    FOREIGN KEY (image) REFERENCES images (number) ON DELETE CASCADE,
    FOREIGN KEY ("group") REFERENCES groups (number) ON DELETE CASCADE) WITHOUT ROWID;
CREATE TABLE repeats (
    image INTEGER NOT NULL PRIMARY KEY, round INTEGER NOT NULL, label TEXT NOT NULL,
    FOREIGN KEY (image) REFERENCES images (number) ON DELETE CASCADE,
    FOREIGN KEY (round) REFERENCES rounds (number) ON DELETE CASCADE);

CREATE TEMP TABLE undelivered AS SELECT number FROM old_groups
    WHERE packed != revision OR parcel IN (SELECT parcel FROM outbox)
        OR parcel IN (SELECT number FROM old_parcels WHERE refusal IS NOT NULL);
INSERT INTO rounds (id, ticket, ended, opened, touched, images, moved, rank, learned)
    SELECT round, '', 0, min(opened), max(opened), sum(images), '{}', min(number),
        NOT max(number IN undelivered)
    FROM old_groups GROUP BY round ORDER BY min(number);
INSERT INTO groups
    SELECT g.number, g.id, rounds.number, key, label, 0, iif(g.images, 0, 2), g.images,
        g.number IN undelivered, iif(g.number IN undelivered, NULL, packed), NULL,
        selected, retained, 0, 0
    FROM old_groups AS g JOIN rounds ON rounds.id = g.round;
INSERT INTO images SELECT number, hash, "group", NULL, held_back, guess, guessed_with
    FROM old_images;
INSERT INTO members SELECT number, "group" FROM images;
INSERT INTO vectors SELECT number, :space, vector FROM old_images;
INSERT INTO summaries SELECT number, :space, revision, 0, 0 FROM groups WHERE revision AND NOT fate;
ALTER TABLE membership RENAME COLUMN space TO spaces;
UPDATE membership SET spaces = iif(EXISTS (SELECT * FROM groups), :spaces, NULL);

DROP TABLE undelivered;
DROP TABLE old_images;
DROP TABLE old_groups;
DROP TABLE outbox;
DROP TABLE old_parcels;

CREATE INDEX ix_rounds_ticket ON rounds (ticket);
CREATE INDEX ix_rounds_rank ON rounds (rank);
CREATE INDEX ix_rounds_learned ON rounds (learned);
CREATE INDEX ix_groups_round ON groups (round);
CREATE INDEX ix_groups_key ON groups ("key");
CREATE INDEX ix_groups_due ON groups (due);
CREATE INDEX ix_groups_parcel ON groups (parcel);
CREATE INDEX ix_images_group ON images ("group");
CREATE INDEX ix_images_held_back ON images ("group") WHERE held_back = 1;
CREATE INDEX ix_summaries_stale ON summaries (space, stale);
CREATE INDEX ix_members_group ON members ("group");
CREATE INDEX ix_repeats_round ON repeats (round)
"""


def upgrade() -> None:
    connection = op.get_bind()
    space = pb.Space.FromString(connection.scalar(sa.text("SELECT space FROM membership")) or b"")
    values = {"space": space.fingerprint, "spaces": pb.Spaces(active=space).SerializeToString()}
    for statement in STATEMENTS.split(";"):
        connection.execute(sa.text(statement), values)
