"""Classes: stable ids, known by every name that they have had."""

import shlex
import time
from collections import defaultdict
from collections.abc import Collection

import sqlalchemy as sa

from fogsieve import labels, limits
from fogsieve.errors import ConflictError, InvalidError, NotFoundError, TooLargeError
from fogsieve.head import HeadClass
from fogsieve.replies import ClassRow
from server_service.store.marks import count_change, marks
from server_service.store.schema import aliases, classes, deletions, groups, summaries

REVIVAL_SECONDS = 7 * 86_400  # for which the operator is told of a class that has come back

_LISTED = classes.c.images > 0


def listing(connection: sa.Connection) -> list[ClassRow]:
    keys = defaultdict(list)
    for key, class_id in connection.execute(aliases.select()):
        keys[class_id].append(key)
    return [
        ClassRow(
            id=row.id,
            name=row.name,
            aliases=sorted(keys[row.id]),
            images=row.images,
            vectors=row.vectors,
        )
        for row in connection.execute(classes.select().where(_LISTED).order_by(classes.c.id))
    ]


def members(connection: sa.Connection) -> tuple[HeadClass, ...]:
    """The classes that the next head will have."""
    return tuple(
        HeadClass(row["id"], row["name"], tuple(row["aliases"]), row["images"])
        for row in listing(connection)
    )


def warnings(connection: sa.Connection) -> list[str]:
    query = classes.select().where(_LISTED, classes.c.revived > time.time() - REVIVAL_SECONDS)
    return [
        f"The deleted class {row.name!r} is back: the node {row.revived_by!r} taught it before it"
        f" heard of the deletion. To delete it again: fogsieve delete -- {shlex.quote(row.name)}"
        for row in connection.execute(query.order_by(classes.c.id))
    ]


def find_or_begin(connection: sa.Connection, label: str) -> tuple[int, bool]:
    """The class that a new group joins, and whether it begins it.

    A class that has no pictures left begins anew, under this name alone.
    """
    name = label
    if (found := _find(connection, label)) is None:
        try:
            name = labels.clean(label)
        except InvalidError:  # the first release let through some that are invisible
            name = ascii(label)[1:-1][: limits.LABEL_CHARACTERS]
        found = _find(connection, name)
    if found and found.images:
        return found.id, False
    if found:
        class_id: int = found.id
        connection.execute(classes.update().where(classes.c.id == class_id).values(name=name))
        connection.execute(aliases.delete().where(aliases.c.class_id == class_id))
    elif connection.execute(sa.func.count(classes.c.id).select()).scalar_one() >= limits.CLASSES:
        raise TooLargeError(f"a fleet may have at most {limits.CLASSES:,} classes")
    else:
        create = classes.insert().values(name=name).returning(classes.c.id)
        class_id = connection.execute(create).scalar_one()
    connection.execute(aliases.insert().values(key=labels.key(name), class_id=class_id))
    return class_id, True


def note_revival(connection: sa.Connection, class_id: int, node: str, taught: float | None) -> bool:
    """Whether a class that has just begun was deleted after `taught`; None is "before it".

    If so, the operator is told.
    """
    key = sa.select(aliases.c.key).where(aliases.c.class_id == class_id)
    forget = deletions.delete().where(deletions.c.key.in_(key)).returning(deletions.c.time)
    deleted = connection.scalar(forget)
    revived = deleted is not None and (taught is None or taught + 1 < deleted)  # in whole seconds
    note = {"revived": time.time() if revived else None, "revived_by": node}
    connection.execute(classes.update().where(classes.c.id == class_id), note)
    return revived


def note_deletion(connection: sa.Connection, class_id: int) -> None:
    require(connection, class_id)
    its_keys = sa.select(aliases.c.key).where(aliases.c.class_id == class_id)
    connection.execute(deletions.delete().where(deletions.c.key.in_(its_keys)))
    now = its_keys.add_columns(sa.literal(time.time()))
    connection.execute(deletions.insert().from_select(["key", "time"], now))


def require(connection: sa.Connection, class_id: int) -> None:
    if not connection.scalar(sa.select(classes.c.id).where(classes.c.id == class_id, _LISTED)):
        raise NotFoundError(f"there is no class with id {class_id}")


def rename(connection: sa.Connection, class_id: int, name: str) -> None:
    require(connection, class_id)
    name = labels.clean(name)
    owner = _find(connection, name)
    if owner is None:
        connection.execute(aliases.insert().values(key=labels.key(name), class_id=class_id))
    elif owner.id != class_id and owner.images:
        raise ConflictError(f"another class is or was called {name!r}: merge the two instead")
    elif owner.id != class_id:
        _absorb(connection, owner.id, class_id)
    rename = classes.update().where(classes.c.id == class_id).values(name=name, revived=None)
    connection.execute(rename)
    count_change(connection, "wanted", "forced")


def merge(connection: sa.Connection, class_id: int, into: int) -> None:
    require(connection, class_id)
    require(connection, into)
    if class_id == into:
        raise ConflictError("a class cannot be merged into itself")
    _absorb(connection, class_id, into)
    count_change(connection, "wanted", "forced", "undone")


def grow(connection: sa.Connection, class_id: int, images: int, vectors: int) -> None:
    more = {"images": classes.c.images + images, "vectors": classes.c.vectors + vectors}
    connection.execute(classes.update().where(classes.c.id == class_id).values(more))


def recount(connection: sa.Connection, ids: Collection[int]) -> None:
    """After any edit of their groups but a new one. A class ends with its last group."""
    its_own = groups.c.class_id == classes.c.id
    these = classes.c.id.in_(ids)
    counting = its_own & (groups.c.images > 0)
    in_use = summaries.c.space == marks(connection).fingerprint
    images = sa.select(sa.func.coalesce(sa.func.sum(groups.c.images), 0)).where(counting)
    vectors = sa.select(sa.func.coalesce(sa.func.sum(summaries.c.vectors), 0))
    vectors = vectors.select_from(groups.join(summaries)).where(counting, in_use)
    totals = {"images": images.scalar_subquery(), "vectors": vectors.scalar_subquery()}
    connection.execute(classes.update().where(these).values(losses=classes.c.losses + 1, **totals))
    connection.execute(classes.delete().where(these, ~sa.exists().where(its_own)))


def _find(connection: sa.Connection, name: str) -> sa.Row[int, int] | None:
    query = sa.select(classes.c.id, classes.c.images).join(aliases)
    return connection.execute(query.where(aliases.c.key == labels.key(name))).first()


def _absorb(connection: sa.Connection, class_id: int, into: int) -> None:
    for table in (groups, aliases):
        connection.execute(table.update().where(table.c.class_id == class_id).values(class_id=into))
    recount(connection, [class_id, into])
