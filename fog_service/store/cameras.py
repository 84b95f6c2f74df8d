"""Cameras and their regions on disk."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects.sqlite import insert

from fog_service.classifier.class_list import Classes, Entry
from fog_service.pictures import Answer, Origin, Picture
from fog_service.store import catalogue
from fog_service.store.catalogue import Row
from fog_service.store.schema import cameras, events, images, inbox, members, regions, vectors
from fogsieve.feature_space import FeatureSpace


class Outline(NamedTuple):
    """A region as the user gives it."""

    name: str
    box: Sequence[float]
    classes: list[str] | None  # None leaves its list as it is
    hold: float | None
    drawn_at: Sequence[int]
    counting: bool


def load(connection: sa.Connection) -> list[tuple[Row, Sequence[Row]]]:
    """Each camera, with its regions."""
    in_order = regions.select().order_by(regions.c.position)
    return [
        (camera, connection.execute(in_order.where(regions.c.camera == camera.name)).all())
        for camera in connection.execute(cameras.select()).all()
    ]


def save(
    connection: sa.Connection, name: str, facts: Mapping[str, object], outlines: list[Outline]
) -> None:
    """`facts` are the camera's other columns. Regions that stay keep their states."""
    connection.execute(insert(cameras).values(name=name, **facts).on_conflict_do_update(set_=facts))
    for position, (region, box, classes, hold, drawn_at, counting) in enumerate(outlines):
        values = {"position": position, "box": box, "hold": hold, "drawn_at": drawn_at}
        values["counting"] = counting
        if classes is not None:
            values["classes"] = list(map(Entry, classes))
            its_own = sa.select(images.c.number).filter_by(camera=name, region=region)
            its_lessons = members.update().where(members.c.image.in_(its_own))
            connection.execute(its_lessons.values(lists=False))
        row = insert(regions).values(camera=name, name=region, **values)
        connection.execute(row.on_conflict_do_update(set_=values))
    _delete_regions(connection, name, but=[outline.name for outline in outlines])


def rename_region(connection: sa.Connection, old: Origin, new: Origin) -> None:
    """Its lessons, its events and its pictures in the inbox go with it."""
    connection.execute(regions.update().where(this_region(old)).values(name=new.region))
    its_own = images.update().filter_by(**old._asdict())
    connection.execute(its_own.values(region=new.region, name=str(new)))
    connection.execute(events.update().filter_by(**old._asdict()).values(region=new.region))
    connection.execute(inbox.update().filter_by(stream=old.stream).values(stream=new.stream))


def save_view(connection: sa.Connection, name: str, facts: Mapping[str, object]) -> None:
    connection.execute(cameras.update().where(cameras.c.name == name), facts)


def delete(connection: sa.Connection, name: str) -> None:
    _delete_regions(connection, name, but=[])
    connection.execute(cameras.delete().where(cameras.c.name == name))


def save_state(
    connection: sa.Connection, origin: Origin, state: Mapping[str, object], picture: Picture | None
) -> None:
    """`picture` is the last one that was posted. It takes the place of the one before."""
    if old := connection.execute(sa.select(regions.c.image).where(this_region(origin))).first():
        record = picture and catalogue.keep(connection, [picture]).get(picture.hash)
        image = record and record.number
        connection.execute(
            regions.update().where(this_region(origin)), {"state": state, "image": image}
        )
        catalogue.discard(connection, images.c.number == old.image)


def state_of(region: Row) -> tuple[Answer, float | None, bool]:
    """And since when it has stood, and whether the last picture still waits out the hold."""
    state = defaultdict(lambda: None, region.state or {})
    facts = state["label"], state["confidence"], bool(state["unknown"]), state["head"]
    counts = tuple(state["counts"].items()) if state["counts"] else None
    answer = Answer(*facts, counts=counts, unnamed=state["unnamed"] or 0)
    return answer, state["since"], bool(state["waits"])


def last_picture(
    connection: sa.Connection, region: Row, space: FeatureSpace | None
) -> Picture | None:
    """With its copy, and with its vector: in that space, or else in any."""
    this = images.c.number == region.image
    held = connection.scalars(sa.select(vectors.c.space).where(vectors.c.image == region.image))
    best = max(held, key=lambda each: bool(space and each == space.fingerprint), default="")
    if row := connection.execute(catalogue.with_vectors(best).where(this)).first():
        copies = catalogue.copies_of(connection, this)
        return replace(catalogue.picture_of(row), copy=bytes(copies[0].data) if copies else None)
    return None


def listed(connection: sa.Connection) -> dict[Origin, list[Entry]]:
    """What the user has listed, for each region."""
    rows = connection.execute(sa.select(regions.c.camera, regions.c.name, regions.c.classes))
    return {Origin(*place): [Entry(*e) for e in entries] for *place, entries in rows}


def follow_classes(connection: sa.Connection, classes: Classes) -> None:
    for origin, entries in listed(connection).items():
        followed = [entry.follow(classes) for entry in entries]
        if followed != entries:
            connection.execute(regions.update().where(this_region(origin)), {"classes": followed})


def this_region(origin: Origin) -> sa.ColumnElement[bool]:
    return (regions.c.camera == origin.camera) & (regions.c.name == origin.region)


def _delete_regions(connection: sa.Connection, camera: str, but: list[str]) -> None:
    gone = regions.delete().where(regions.c.camera == camera, regions.c.name.not_in(but))
    pictures = connection.scalars(gone.returning(regions.c.image)).all()
    catalogue.discard(connection, images.c.number.in_(pictures))
