"""Classes: stable ids, known by every name that they have had."""

from collections import defaultdict

import sqlalchemy as sa

from fogsieve import labels, limits
from fogsieve.errors import ConflictError, NotFoundError, TooLargeError
from fogsieve.head import HeadClass
from fogsieve.replies import ClassRow
from server_service.store.marks import count_change
from server_service.store.schema import aliases, classes, groups


def listing(connection: sa.Connection) -> list[ClassRow]:
    keys = defaultdict(list)
    for key, class_id in connection.execute(aliases.select()):
        keys[class_id].append(key)
    rows = connection.execute(
        sa.select(classes, sa.func.sum(groups.c.images), sa.func.sum(groups.c.vectors))
        .join(groups)
        .group_by(classes.c.id)
        .order_by(classes.c.id)
    )
    return [
        ClassRow(
            id=class_id, name=name, aliases=sorted(keys[class_id]), images=images, vectors=vectors
        )
        for class_id, name, images, vectors in rows
    ]


def members(connection: sa.Connection) -> tuple[HeadClass, ...]:
    """The classes that the next head will have."""
    return tuple(
        HeadClass(row["id"], row["name"], tuple(row["aliases"]), row["images"])
        for row in listing(connection)
    )


def find(connection: sa.Connection, label: str) -> int | None:
    query = sa.select(aliases.c.class_id).where(aliases.c.key == labels.key(label))
    class_id: int | None = connection.scalar(query)
    return class_id


def find_or_create(connection: sa.Connection, label: str) -> int:
    if found := find(connection, label):
        return found
    if connection.execute(sa.func.count(classes.c.id).select()).scalar_one() >= limits.CLASSES:
        raise TooLargeError(f"a fleet may have at most {limits.CLASSES:,} classes")
    create = classes.insert().values(name=labels.clean(label)).returning(classes.c.id)
    class_id: int = connection.execute(create).scalar_one()
    connection.execute(aliases.insert().values(key=labels.key(label), class_id=class_id))
    return class_id


def require(connection: sa.Connection, class_id: int) -> None:
    if not connection.scalar(sa.select(classes.c.id).where(classes.c.id == class_id)):
        raise NotFoundError(f"there is no class with id {class_id}")


def rename(connection: sa.Connection, class_id: int, name: str) -> None:
    require(connection, class_id)
    owner = find(connection, name)
    if owner is None:
        connection.execute(aliases.insert().values(key=labels.key(name), class_id=class_id))
    elif owner != class_id:
        raise ConflictError(f"another class is or was called {name!r}: merge the two instead")
    rename = classes.update().where(classes.c.id == class_id).values(name=labels.clean(name))
    connection.execute(rename)
    count_change(connection, "wanted", "forced")


def merge(connection: sa.Connection, class_id: int, into: int) -> None:
    require(connection, class_id)
    require(connection, into)
    if class_id == into:
        raise ConflictError("a class cannot be merged into itself")
    for table in (groups, aliases):
        connection.execute(table.update().where(table.c.class_id == class_id).values(class_id=into))
    remove_empty(connection)
    count_change(connection, "wanted", "forced", "undone")


def remove_empty(connection: sa.Connection) -> None:
    """A class ends with its last group, and its names are free again."""
    in_use = sa.exists().where(groups.c.class_id == classes.c.id)
    connection.execute(classes.delete().where(~in_use))
