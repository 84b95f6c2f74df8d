"""Which pictures each group still stands for, through corrections, drops and deletions."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

import sqlalchemy as sa

from fogsieve.errors import NotFoundError
from fogsieve.link.messages import space_tag
from fogsieve.v1 import link_pb2 as pb
from server_service.store import nodes, schema
from server_service.store.lessons import classes, directions
from server_service.store.marks import count_change, count_order
from server_service.store.schema import covers, groups, rounds, summaries

PAGE_BYTES = 256 * 1024  # of rosters, in one message
_AT_ONCE = 10_000  # SQLite takes 32,766 values in a statement


def drop_round(connection: sa.Connection, round_id: int) -> None:
    _drop(connection, groups.c.round == round_id, f"round {round_id}")


def drop_node(connection: sa.Connection, node: int) -> None:
    _drop(connection, groups.c.node == node, f"node {node}")
    directions.forget(connection, node)  # it may never dial again


def delete_class(connection: sa.Connection, class_id: int) -> None:
    classes.note_deletion(connection, class_id)
    take_back(connection, groups.c.class_id == class_id, pb.DELETED)


def _drop(connection: sa.Connection, which: sa.ColumnElement[bool], what: str) -> None:
    if not take_back(connection, which, pb.DROPPED):
        raise NotFoundError(f"the store holds no images of {what}")


def take_back(connection: sa.Connection, which: sa.ColumnElement[bool], fate: int) -> bool:
    """Retrain without those groups, and have their nodes told. Returns whether there were any.

    What a dropped group covered counts again at once, with the vectors that the server has of it.
    """
    which &= groups.c.fate < fate
    its_classes = set(connection.scalars(sa.select(groups.c.class_id).where(which).distinct()))
    if not its_classes:
        return False
    gone = {"fate": fate, "untold": True, "class_id": None, "images": 0}
    uncovered: Sequence[int] = ()
    if fate == pb.DROPPED:
        theirs = covers.c.later.in_(sa.select(groups.c.id).where(which))
        _tell_other_owners(connection, theirs)
        uncovered = connection.scalars(
            covers.delete().where(theirs).returning(covers.c.earlier)
        ).all()
        gone |= {"round": None, "roster": None}
    its_ids = sa.select(groups.c.id).where(which)
    connection.execute(summaries.delete().where(summaries.c.group_id.in_(its_ids)))
    connection.execute(groups.update().where(which).values(gone))
    classes.recount(connection, its_classes | count_covers(connection, set(uncovered)))
    count_change(connection, "wanted", "forced", "undone")
    count_order(connection)
    return True


def add_covers(connection: sa.Connection, group: pb.Group) -> set[int]:
    """Returns the ids of the groups that it covers."""
    pairs = {(cover.group, picture) for cover in group.covers for picture in cover.pictures}
    if pairs:
        connection.execute(covers.delete().where(covers.c.later == group.id))
        rows = [{"earlier": g, "picture": picture, "later": group.id} for g, picture in pairs]
        connection.execute(covers.insert(), rows)
        _tell_other_owners(connection, covers.c.later == group.id)
    return {earlier for earlier, _ in pairs}


def count_covers(connection: sa.Connection, ids: Collection[int]) -> set[int]:
    """Work out how many pictures those groups stand for now, and return their classes."""
    count = sa.select(sa.func.count(covers.c.picture.distinct()))
    covered = count.where(covers.c.earlier == groups.c.id).scalar_subquery()
    left = sa.case((groups.c.size > covered, groups.c.size - covered), else_=0)
    listed, touched = list(ids), set[int]()
    for start in range(0, len(listed), _AT_ONCE):
        these = groups.c.id.in_(listed[start : start + _AT_ONCE]) & (groups.c.fate == pb.LIVE)
        update = groups.update().where(these).values(images=left).returning(groups.c.class_id)
        touched.update(connection.scalars(update))
    return touched


def _tell_other_owners(connection: sa.Connection, which_covers: sa.ColumnElement[bool]) -> None:
    """A clone may cover what it inherited. The node that sent that then compares ledgers."""
    later = groups.alias()
    query = (
        sa.select(groups.c.node)
        .join(covers, covers.c.earlier == groups.c.id)
        .join(later, later.c.id == covers.c.later)
        .where(which_covers, groups.c.node != later.c.node)
    )
    for node in connection.scalars(query.distinct()).all():
        nodes.call_for_ledger(connection, node)


def untold(connection: sa.Connection, node: int) -> dict[int, int]:
    """The fates, by id, that a node has not yet confirmed."""
    query = sa.select(groups.c.id, groups.c.fate).where(
        groups.c.untold == sa.true(), groups.c.node == node
    )
    return dict(connection.execute(query).all())


def entries(
    connection: sa.Connection, node: int, revisions: Mapping[int, int], seen: Collection[int] | None
) -> list[pb.Ledger]:
    """The answer, in pages, to a page of a node's ledger, which has these revisions by id.

    With its last page come the ids `seen` on all of them. The node then also gets the groups that
    it lacks: its own, and those that cover its own.
    """
    ids = list(revisions)
    if seen is not None:
        own = sa.select(groups.c.id).where(groups.c.node == node)
        covering = sa.select(covers.c.later).where(covers.c.earlier.in_(own))
        ids += set(connection.scalars(own.union(covering))).difference(seen)
    pages, size = [pb.Ledger()], 0
    for entry in _entries(connection, node, ids, revisions):
        if (size := size + entry.ByteSize()) > PAGE_BYTES:
            pages[-1].more, size = True, 0
            pages.append(pb.Ledger())
        pages[-1].entries.append(entry)
    return pages


def _entries(
    connection: sa.Connection, node: int, ids: Sequence[int], revisions: Mapping[int, int]
) -> Iterator[pb.Entry]:
    columns = (groups.c[name] for name in ("id", "node", "fate", "revision", "change", "roster"))
    query = sa.select(*columns, rounds.c.token, schema.classes.c.name).select_from(
        groups.outerjoin(rounds, rounds.c.id == groups.c.round).outerjoin(schema.classes)
    )
    for start in range(0, len(ids), _AT_ONCE):
        some, summarised = ids[start : start + _AT_ONCE], defaultdict[int, dict[int, int]](dict)
        theirs = sa.select(summaries.c.group_id, summaries.c.space, summaries.c.revision)
        for group, space, revision in connection.execute(
            theirs.where(summaries.c.group_id.in_(some))
        ):
            summarised[group][space_tag(space)] = revision
        for row in connection.execute(query.where(groups.c.id.in_(some))):
            fate = row.fate if row.node == node or row.fate == pb.DROPPED else pb.FOREIGN
            entry = pb.Entry(id=row.id, revision=row.revision, fate=fate, change=row.change)
            entry.summaries.update(summarised[row.id])
            if revisions.get(row.id) != row.revision:
                entry.MergeFrom(pb.Entry(round=row.token, label=row.name, roster=row.roster))
            yield entry
