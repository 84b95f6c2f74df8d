"""Cameras and their regions on disk."""

from collections.abc import Iterable, Iterator

import numpy as np
import sqlalchemy as sa
from sqlalchemy.dialects.sqlite import insert

from fog_service.cameras.answers import Answer
from fog_service.cameras.class_list import ClassList, Entry
from fog_service.cameras.frames import Box
from fog_service.cameras.region import Region, Sighting
from fog_service.store.camera_schema import cameras, regions
from fogsieve.service.database import Database

Outline = tuple[str, Box, ClassList]  # a region's name, box and classes


def load(db: Database) -> Iterator[tuple[str, str | None, str, list[Region]]]:
    """Each camera's name, source, secret and regions."""
    with db.read() as connection:
        for name, source, secret in connection.execute(cameras.select()).all():
            query = regions.select().where(regions.c.camera == name).order_by(regions.c.position)
            yield name, source, secret, [_region(row) for row in connection.execute(query)]


def save(
    db: Database, name: str, source: str | None, secret: str, outlines: Iterable[Outline]
) -> None:
    """Regions that stay keep their states."""
    camera = insert(cameras).values(name=name, source=source, secret=secret)
    with db.write() as connection:
        connection.execute(camera.on_conflict_do_update(set_={"source": source}))
        kept = []
        for position, (region, box, classes) in enumerate(outlines):
            values = {"position": position, "box": box, "classes": classes.entries}
            row = insert(regions).values(camera=name, name=region, **values)
            connection.execute(row.on_conflict_do_update(set_=values))
            kept.append(region)
        gone = (regions.c.camera == name) & regions.c.name.not_in(kept)
        connection.execute(regions.delete().where(gone))


def delete(db: Database, name: str) -> None:
    with db.write() as connection:
        connection.execute(cameras.delete().where(cameras.c.name == name))


def state_update(camera: str, region: Region) -> sa.Update:
    """For the transaction that stores the region's event."""
    settled = region.settled
    return (
        regions.update()
        .where((regions.c.camera == camera) & (regions.c.name == region.name))
        .values(
            state=region.state._asdict() | {"since": region.since},
            vector=settled and settled.vector.astype("<f4").tobytes(),
            space=settled and settled.space,
        )
    )


def classes_update(camera: str, region: Region) -> sa.Update:
    where = (regions.c.camera == camera) & (regions.c.name == region.name)
    return regions.update().where(where).values(classes=list(region.classes.entries))


def _region(row: sa.Row[*tuple[object, ...]]) -> Region:
    region = Region(row.name, Box(*row.box), ClassList(Entry(*entry) for entry in row.classes))
    if row.state:
        region.since = row.state.pop("since")
        region.state = Answer(**row.state)
    if row.vector:
        region.settled = Sighting(np.frombuffer(row.vector, "<f4"), row.space, answer=region.state)
    return region
