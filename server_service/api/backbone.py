"""The routes that move the fleet to another backbone."""

import time
from typing import Annotated

import sqlalchemy as sa
from fastapi import APIRouter, Body

from fogsieve.feature_space import FeatureSpace, fleet_backbone
from fogsieve.link import messages
from fogsieve.replies.backbone import BackboneStatus, MovePlan, SitePlan
from server_service.store import spaces
from server_service.store.exports import Exports
from server_service.store.founding import Store
from server_service.store.marks import Move, marks
from server_service.store.schema import nodes

CENSUS_SECONDS, CENSUS_TICK = 20, 0.1  # for the nodes that are online to answer

Name = Annotated[str, Body(embed=True, min_length=1, max_length=4096)]
Nodes = Annotated[list[str] | None, Body()]


def routes(store: Store, exports: Exports) -> APIRouter:
    router = APIRouter(prefix="/v1/backbone", tags=["backbone"])

    @router.get("")
    def backbone_status() -> BackboneStatus:
        """The fleet's backbone, and how far each site is with a move."""
        with store.db.read() as connection:
            fleet = spaces.current(connection)
            sites = spaces.progress(connection, fleet.next or fleet.active)
            return {
                "backbone": fleet.active.backbone,
                "moving_to": fleet.next.backbone if fleet.next else None,
                "kept": spaces.kept_backbones(connection),
                "sites": sites,
                "obstacle": spaces.obstacle(connection, sites),
            }

    @router.post("/plan")
    def plan_move(name: Name) -> MovePlan:
        """What a move would take and lose at each site. The backbone is exported, which is slow."""
        header = exports.prepare(fleet_backbone(name, None, store.terms.profile.name))
        space = messages.space_from_proto(header.space)
        with store.db.announce() as connection:
            spaces.call_census(connection, space)
        deadline = time.monotonic() + CENSUS_SECONDS
        while True:
            with store.db.read() as connection:
                asked = (nodes.c.online_until > time.time()) & nodes.c.census.is_not(None)
                if time.monotonic() > deadline or not connection.scalar(
                    sa.exists().where(asked).select()
                ):
                    return _plan(connection, space, header.size)
            time.sleep(CENSUS_TICK)

    @router.put("", status_code=204)
    def begin_move(name: Name, without: Nodes = None, accept_loss: Nodes = None) -> None:
        """Start moving. The switch does not wait for the nodes `without`, and needs every picture
        of the others unless they are in `accept_loss`."""
        space = messages.space_from_proto(
            exports.prepare(fleet_backbone(name, None, store.terms.profile.name)).space
        )
        with store.db.announce() as connection:
            spaces.begin(connection, Move(space, without or [], accept_loss or []))

    @router.delete("/move", status_code=204)
    def cancel_move() -> None:
        """Stay with the present backbone."""
        with store.db.announce() as connection:
            spaces.cancel(connection)

    @router.delete("/kept", status_code=204)
    def remove_kept() -> None:
        """Remove other backbones' vectors, here and on the nodes. A move back then needs copies."""
        with store.db.announce() as connection:
            spaces.remove_kept(connection)

    return router


def _plan(connection: sa.Connection, space: FeatureSpace, size: int) -> MovePlan:
    holdings = spaces.holdings(connection, space)
    now, taught, sites = marks(connection), spaces.classes_by_site(connection), []
    for site in spaces.progress(connection, space):
        plan = SitePlan(
            name=site["name"],
            online=site["online"],
            pictures=site["pictures"],
            classes=taught.get(site["name"], []),
            download=None,
            work=None,
            lacking=None,
        )
        if held := holdings.get(site["name"]):
            plan["download"] = 0 if held["has_export"] else size
            plan["work"], plan["lacking"] = held["work"], held["lacking"]
        sites.append(plan)
    same = now.space == space if now.space else now.backbone == space.backbone
    return MovePlan(
        backbone=space.backbone, current=now.backbone, same=same, size=size, sites=sites
    )
