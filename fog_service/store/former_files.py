"""Taking in the two further databases of version 0.2.0: `inbox_1` and `cameras_1`.

Each is taken in one transaction, which may be repeated, and is deleted only after that. In both,
a lesson with no origin gets the one that its name gives, as `camera/region`.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

from fog_service.pictures import hash_of
from fogsieve import labels
from fogsieve.errors import UnavailableError

INBOX = """
INSERT OR IGNORE INTO images (hash, name, held_back)
    SELECT hash, name, 0 FROM old.items WHERE state != 'labelled' ORDER BY arrived;
CREATE TEMP TABLE found AS SELECT number, items.* FROM old.items JOIN images USING (hash);
UPDATE images SET camera = found.camera, region = found.region, time = found.arrived
    FROM found WHERE found.number = images.number;
INSERT OR IGNORE INTO copies SELECT number, data FROM found JOIN old.copies USING (hash);
INSERT OR IGNORE INTO vectors SELECT number, space, data FROM found JOIN old.vectors USING (hash);
INSERT OR IGNORE INTO inbox
    SELECT number, stream, seen, state = 'dismissed', lot, sampled, isolation, ifnull(data, x'')
    FROM found LEFT JOIN old.thumbnails USING (hash)
    WHERE state = 'dismissed' OR number IN (SELECT image FROM main.copies);
INSERT OR IGNORE INTO marks
    SELECT marks.number, images.number, sampled, space, marks.guess, learned, estimate
    FROM old.marks JOIN images USING (hash);
CREATE TEMP TABLE places AS SELECT DISTINCT camera, region FROM old.items WHERE camera NOT NULL;
"""
# It did not note when the node ran, so that is taken to be from its first event to its last.
# A list's entry was [name, the class's id, the ids of the pictures whose labels put it there].
CAMERAS = """
INSERT OR IGNORE INTO cameras (name, source, secret) SELECT * FROM old.cameras;
INSERT OR IGNORE INTO events (id, time, camera, region, label, previous, confidence, unknown, head,
    online) SELECT * FROM old.events;
INSERT OR IGNORE INTO uptime SELECT min(time), max(time) FROM old.events;
INSERT OR IGNORE INTO outlets SELECT * FROM old.outlets;
CREATE TEMP TABLE shown AS SELECT *, hash_of(camera, name, vector) AS hash FROM old.regions;
INSERT OR IGNORE INTO images (hash, name, camera, region, held_back)
    SELECT hash, camera || '/' || name, camera, name, 0 FROM shown WHERE vector NOT NULL;
INSERT OR IGNORE INTO vectors SELECT number, space, vector FROM shown JOIN images USING (hash);
CREATE TEMP TABLE entries AS
    SELECT camera, name AS region, json_extract(value, '$[0]') AS label,
        json_extract(value, '$[1]') AS id, json_extract(value, '$[2]') AS pictures
    FROM old.regions, json_each(classes);
INSERT OR IGNORE INTO regions (camera, name, position, box, classes, state, image)
    SELECT shown.camera, shown.name, position, box, (
        SELECT json_group_array(json_array(label, json(iif(id, json_array(key_of(label)), '[]'))))
        FROM entries WHERE (camera, region) = (shown.camera, shown.name) AND pictures = '[]'
    ), state, number FROM shown LEFT JOIN images USING (hash);
CREATE TEMP TABLE places AS
    SELECT camera, name AS region FROM old.regions UNION SELECT camera, region FROM old.events;
"""
ORIGINS = """
UPDATE images SET camera = places.camera, region = places.region
    FROM places WHERE images.camera IS NULL AND name = places.camera || '/' || places.region;
"""
LISTS = """
UPDATE members SET lists = 0 WHERE image IN (
    SELECT number FROM images WHERE camera NOT NULL
    AND lower(hex(hash)) NOT IN (SELECT value FROM entries, json_each(pictures)));
"""
SCRIPTS = {"inbox/inbox.db": INBOX + ORIGINS, "cameras/cameras.db": CAMERAS + ORIGINS + LISTS}


def take_in(node_db: Path, former: Path, script: str) -> None:
    with closing(sqlite3.connect(node_db)) as db:
        db.create_function("hash_of", 3, lambda *parts: hash_of(repr(parts).encode()))
        db.create_function("key_of", 1, labels.key)
        db.execute("ATTACH ? AS old", [str(former)])
        db.execute("BEGIN")
        for statement in [*script.split(";"), "COMMIT"]:
            try:
                db.execute(statement)
            except sqlite3.OperationalError as error:
                if "no such table" not in str(error):  # which a damaged file has lost
                    raise UnavailableError(f"cannot upgrade {former}: {error}") from None
