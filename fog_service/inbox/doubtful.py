"""The frames that the inbox asks for in a counting region: those that its finder doubts most."""

from collections.abc import Sequence

import sqlalchemy as sa

from fog_service.features import likeness
from fog_service.pictures import Picture
from fog_service.store import catalogue, waiting
from fog_service.store.catalogue import IS_MARKED, Row
from fog_service.store.schema import images, inbox
from fog_service.store.waiting import IS_WAITING

MOST_OF_A_REGION = 8
MOST_NOTICED = 32  # that await storing; past that the oldest are passed over


def store(connection: sa.Connection, frames: Sequence[Picture]) -> None:
    """A frame's doubt stands as its isolation, so that the surest give way first."""
    for frame in frames:
        assert frame.scene and frame.origin and frame.copy
        own, doubt = inbox.c.stream == frame.origin.stream, frame.scene.doubt
        held = connection.execute(inbox.select().where(own)).all()
        doubts = sorted(row.isolation for row in held if not row.dismissed)
        if len(doubts) >= MOST_OF_A_REGION and doubt <= doubts[0]:
            continue
        thumbnail = likeness.thumbnail_of_copy(frame.copy)
        is_twin = any(
            likeness.difference(thumbnail, row.thumbnail) <= likeness.CHANGE_LEVELS for row in held
        )
        is_done = IS_MARKED | catalogue.refers_to(inbox.c.image)
        done = sa.select(images.c.number).where(images.c.hash == frame.hash, is_done)
        if not is_twin and not connection.scalar(done):
            image = catalogue.keep(connection, [frame])[frame.hash].number
            facts = {"lot": 1, "sampled": False, "isolation": doubt, "thumbnail": thumbnail}
            connection.execute(
                inbox.insert(), facts | {"image": image, "stream": frame.origin.stream}
            )
            waiting.keep_best(connection, own, MOST_OF_A_REGION)


def rows(connection: sa.Connection, limit: int) -> Sequence[Row]:
    """The most doubtful first."""
    query = waiting.items("").where(IS_WAITING, images.c.scene.is_not(None))
    return connection.execute(query.order_by(inbox.c.isolation.desc()).limit(limit)).all()
