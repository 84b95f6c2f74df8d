"""The fleet's feature space, and moving it to another."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import sqlalchemy as sa

from fogsieve.errors import ConflictError, NotFoundError
from fogsieve.feature_space import FeatureSpace
from fogsieve.link import messages
from fogsieve.replies.backbone import SiteProgress
from server_service.store import schema
from server_service.store.lessons import classes
from server_service.store.marks import Move, count_order, marks
from server_service.store.nodes import call_for_ledger
from server_service.store.schema import exports, groups, nodes, other_spaces, store, summaries


def current(connection: sa.Connection) -> messages.Spaces:
    now = marks(connection)
    following = now.move.space if now.move else None
    others = [
        row
        for row in connection.execute(other_spaces.select().order_by("fingerprint"))
        if not (following and row.fingerprint == following.fingerprint)
    ]
    return messages.Spaces(
        now.space or messages.unfixed(now.backbone),
        following,
        kept=tuple(row.fingerprint for row in others if not row.removed),
        removed=tuple(row.fingerprint for row in others if row.removed),
    )


def kept_backbones(connection: sa.Connection) -> list[str]:
    """The names of the other spaces whose vectors are still here."""
    kept = other_spaces.c.fingerprint.in_(current(connection).kept)
    return list(
        connection.scalars(sa.select(other_spaces.c.backbone).where(kept).order_by("backbone"))
    )


def admit(connection: sa.Connection, space: FeatureSpace) -> str | None:
    """The fingerprint to keep a parcel's vectors under, or None if they are no longer wanted."""
    spaces = current(connection)
    if space.fingerprint in spaces.removed:
        return None
    if space.fingerprint in spaces.kept:
        return space.fingerprint
    if spaces.active.fingerprint:
        moving_there = spaces.next and spaces.next.fingerprint == space.fingerprint
        (spaces.next if spaces.next and moving_there else spaces.active).require(space)
    elif space.backbone == spaces.active.backbone and space.fingerprint:
        connection.execute(store.update().values(space=asdict(space)))
    else:
        raise ConflictError(f"feature space {space} is not the server's {spaces.active.backbone}")
    return space.fingerprint


def call_census(connection: sa.Connection, space: FeatureSpace) -> None:
    """Have every node say what a move to this space would take of it."""
    connection.execute(nodes.update().values(census=asdict(space), holdings=None))
    count_order(connection)


def holdings(connection: sa.Connection, space: FeatureSpace) -> dict[str, Any]:
    """By its name, what each node has said that a move to this space would take of it."""
    rows = connection.execute(sa.select(nodes.c.name, nodes.c.holdings))
    return {name: held for name, held in rows if held and held["fingerprint"] == space.fingerprint}


def begin(connection: sa.Connection, move: Move) -> None:
    """Start a move, or change whom it waits for. It does not start on a loss that is known."""
    now = marks(connection)
    if now.held:
        raise ConflictError("the fleet is rolled back: run `fogsieve release` first")
    if now.space == move.space:
        raise ConflictError(f"the fleet uses {move.space.backbone} already")
    excused = {*move.without, *move.accept_loss}
    if strangers := excused.difference(connection.scalars(sa.select(nodes.c.name))):
        raise NotFoundError(f"there is no node {min(strangers)!r}; `fogsieve nodes` lists them")
    for name, held in holdings(connection, move.space).items():
        if held["lacking"] and name not in excused:
            raise ConflictError(_loss_advice(name, sum(held["lacking"].values())))
    sites = [site for site in progress(connection, move.space) if site["pictures"]]
    if sites and all(site["name"] in move.without and not site["done"] for site in sites):
        raise ConflictError(
            "the sites left out hold all the taught pictures, so there would be no model"
        )
    _note_other(connection, move.space)
    connection.execute(store.update().values(move=asdict(move)))
    if now.space is None:  # nothing has been taught
        switch(connection, move.space)


def _loss_advice(name: str, pictures: int) -> str:
    return (
        f"the node {name!r} has no copy of {pictures:,} of its pictures, which the new model would"
        " lack. Start it with --keep-pictures on and give it the files with `fogsieve inbox add`"
        " (teach boxes again), or name it with --accept-loss"
    )


def cancel(connection: sa.Connection) -> None:
    """What was computed stays, so the same move later costs less."""
    if marks(connection).move is None:
        raise ConflictError("the fleet is not moving to another backbone")
    connection.execute(store.update().values(move=None))


def progress(connection: sa.Connection, space: FeatureSpace) -> list[SiteProgress]:
    """How far each node is with giving its pictures in this space."""
    its_summary = (summaries.c.group_id == groups.c.id) & (summaries.c.space == space.fingerprint)
    given = sa.case((summaries.c.space.is_not(None), groups.c.images), else_=0)
    missing = sa.case(
        (summaries.c.missing > groups.c.images, groups.c.images), else_=summaries.c.missing
    )
    query = (
        sa.select(groups.c.node, *map(sa.func.sum, (groups.c.images, given, missing)))
        .select_from(groups.outerjoin(summaries, its_summary))
        .where(groups.c.images > 0)
        .group_by(groups.c.node)
    )
    counts = {node: [int(n or 0) for n in sums] for node, *sums in connection.execute(query)}
    move, sites = marks(connection).move, []
    for node in connection.execute(nodes.select().order_by(nodes.c.id)):
        pictures, done, lacking = counts.get(node.id, (0, 0, 0))
        if pictures or node.secret or node.invited:
            sites.append(
                SiteProgress(
                    name=node.name,
                    online=node.online_until > time.time(),
                    pictures=pictures,
                    done=done,
                    lacking=lacking,
                    downloaded=node.fetching and node.fetching["percent"],
                    error=(node.fetching and node.fetching["error"]) or None,
                    waited_for=_holds_up(move, node.name, done < pictures, lacking > 0),
                )
            )
    return sites


def _holds_up(move: Move | None, name: str, unfinished: bool, lacking: bool) -> bool:
    if move is None or name in move.without:
        return False
    return unfinished or (lacking and name not in move.accept_loss)


def obstacle(connection: sa.Connection, sites: Sequence[SiteProgress]) -> str | None:
    """What keeps the move from ending until the operator acts."""
    now = marks(connection)
    if now.move is None:
        return None
    if now.held:
        return "the fleet is rolled back: run `fogsieve release`"
    # A site that has got its copies back says so long before their vectors come.
    said = holdings(connection, now.move.space)
    whole = {name for name, held in said.items() if not held["lacking"]}
    for site in sites:
        if site["waited_for"] and site["done"] == site["pictures"] and site["name"] not in whole:
            return _loss_advice(site["name"], site["lacking"])
    return None


def note_loss(connection: sa.Connection, node: int) -> None:
    """The node has left pictures out of a parcel, so its word that it lacks none is outdated."""
    this = nodes.c.id == node
    held = connection.scalar(sa.select(nodes.c.holdings).where(this))
    if held and not held["lacking"]:
        connection.execute(nodes.update().where(this).values(holdings=None))


def classes_by_site(connection: sa.Connection) -> dict[str, list[str]]:
    query = (
        sa.select(nodes.c.name, schema.classes.c.name)
        .select_from(groups.join(nodes).join(schema.classes))
        .where(groups.c.images > 0)
    )
    found = defaultdict(list)
    for site, name in sorted(connection.execute(query.distinct()).tuples()):
        found[site].append(name)
    return found


def ready_move(connection: sa.Connection) -> Move | None:
    """The move that is under way, if no node holds it up."""
    move = marks(connection).move
    if move and not any(site["waited_for"] for site in progress(connection, move.space)):
        return move
    return None


def switch(connection: sa.Connection, space: FeatureSpace) -> None:
    """Make it the fleet's. The head in it must be published in the same transaction."""
    now = marks(connection)
    _note_other(connection, now.space or messages.unfixed(now.backbone), removed=not now.space)
    connection.execute(other_spaces.delete().where(other_spaces.c.fingerprint == space.fingerprint))
    connection.execute(
        store.update().values(space=asdict(space), backbone=space.backbone, move=None)
    )
    classes.recount(connection, connection.scalars(sa.select(schema.classes.c.id)).all())


def remove_kept(connection: sa.Connection) -> None:
    """Remove the vectors and exports of every space that the fleet neither uses nor moves to."""
    kept = current(connection).kept
    connection.execute(summaries.delete().where(summaries.c.space.in_(kept)))
    for node in connection.scalars(sa.select(nodes.c.id)).all() if kept else ():
        call_for_ledger(connection, node)  # so that even one that is offline now comes to know
    connection.execute(exports.delete().where(exports.c.fingerprint.in_(kept)))
    connection.execute(
        other_spaces.update().where(other_spaces.c.fingerprint.in_(kept)).values(removed=True)
    )


def warnings(connection: sa.Connection) -> Sequence[str]:
    """Of a move that cannot end, or of pictures that the model has lacked since one."""
    now = marks(connection)
    if now.move and (cause := obstacle(connection, progress(connection, now.move.space))):
        return [f"The move to {now.move.space.backbone} waits: {cause}."]
    space = now.space
    if space is None or not connection.scalar(sa.exists(other_spaces.select()).select()):
        return []
    return [
        f"The model lacks {lacking:,} of the pictures taught at {site['name']!r}, which has not"
        f" given them for {space.backbone}. It does so by itself if it has their copies; else"
        " give it the files with `fogsieve inbox add` (teach boxes again)."
        for site in progress(connection, space)
        if (lacking := site["pictures"] - site["done"] + site["lacking"])
    ]


def _note_other(connection: sa.Connection, space: FeatureSpace, removed: bool = False) -> None:
    connection.execute(other_spaces.delete().where(other_spaces.c.fingerprint == space.fingerprint))
    row = {"fingerprint": space.fingerprint, "backbone": space.backbone, "removed": removed}
    connection.execute(other_spaces.insert(), row)
