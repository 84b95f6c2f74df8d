"""The client of the server."""

import difflib
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar, cast

from fogsieve import labels
from fogsieve.client.connection import Connection
from fogsieve.errors import ConflictError, NotFoundError
from fogsieve.replies import (
    SERVER_URL,
    BackboneStatus,
    ClassRow,
    HeadRow,
    Invitation,
    MovePlan,
    NodeRow,
    Quality,
    RoundRow,
    ServerStatus,
)

POLL_SECONDS = 0.5

Row = TypeVar("Row", ClassRow, NodeRow)


class Admin(Connection):
    """The server's REST API. The address defaults to FOGSIEVE_SERVER, the key to FOGSIEVE_API_KEY.

    Classes and nodes go by name. A change returns once it is stored; the new head follows.
    """

    _service, _option, _default_url = "server", "server", SERVER_URL

    def status(self) -> ServerStatus:
        """The current head, training, warnings, and the fleet's totals."""
        status: ServerStatus = self._call("GET", "/v1/status")
        if "nodes" not in status:  # a node has this route too
            raise self._stranger()
        return status

    def classes(self) -> list[ClassRow]:
        """Every class, with its earlier names and how many images it has."""
        return cast(list[ClassRow], self._call("GET", "/v1/classes"))

    def rounds(self, limit: int = 100) -> list[RoundRow]:
        """The latest `limit` rounds that still hold images, newest first."""
        return cast(list[RoundRow], self._call("GET", "/v1/rounds", params={"limit": limit}))

    def nodes(self) -> list[NodeRow]:
        """Every invited node, as it last reported."""
        return cast(list[NodeRow], self._call("GET", "/v1/nodes"))

    def heads(self) -> list[HeadRow]:
        """The heads that can be exported or rolled back to, newest first."""
        return cast(list[HeadRow], self._call("GET", "/v1/heads"))

    def quality(self) -> Quality:
        """Accuracy as the nodes measured it on their uploads."""
        return cast(Quality, self._call("GET", "/v1/quality"))

    def find_class(self, name: str) -> ClassRow:
        """The class that bears this name now. NotFoundError suggests a near one."""
        # Not by alias: after a merge, an old name would delete the class that it went into.
        return _find(self.classes(), name, "class", "classes")

    def find_node(self, name: str) -> NodeRow:
        """The node of that name. NotFoundError suggests a near one."""
        return _find(self.nodes(), name, "node", "nodes")

    def invite(self, name: str, address: str | None = None) -> Invitation:
        """A join token for a node. `address` is the HOST:PORT at which it will reach the server."""
        body = {"name": labels.clean(name), "address": address}
        return cast(Invitation, self._call("POST", "/v1/nodes", json=body))

    def revoke(self, node: str) -> None:
        """Shut a node out until it is invited again. What it sent stays."""
        self._call("POST", f"/v1/nodes/{self.find_node(node)['id']}/revoke")

    def rename(self, name: str, new_name: str) -> None:
        """Rename a class. Uploads under the old name still reach it."""
        body = {"name": labels.clean(new_name)}
        self._call("PATCH", f"/v1/classes/{self.find_class(name)['id']}", json=body)

    def merge(self, name: str, into: str) -> None:
        """Give all of a class's images and names to another. They cannot be split again."""
        body = {"into": self.find_class(into)["id"]}
        self._call("POST", f"/v1/classes/{self.find_class(name)['id']}/merge", json=body)

    def delete(self, name: str) -> None:
        """Remove a class. Its images then have no label, and can be taught again."""
        self._call("DELETE", f"/v1/classes/{self.find_class(name)['id']}")

    def drop_round(self, round_id: int) -> None:
        """Undo a round of `rounds`. Pictures that it moved get their earlier labels back."""
        self._call("DELETE", f"/v1/rounds/{round_id}")

    def drop_node(self, node: str) -> None:
        """Drop all that a node sent. It stays joined."""
        self._call("DELETE", f"/v1/nodes/{self.find_node(node)['id']}/rounds")

    def rollback(self, version: int) -> None:
        """Put every node on an earlier head, until `release`."""
        self._call("POST", f"/v1/heads/{version}/rollback")

    def release(self) -> None:
        """End a rollback, and train on all that is stored."""
        self._call("POST", "/v1/heads/release")

    def backbone(self) -> BackboneStatus:
        """The fleet's backbone, any move that is under way, and how far each site is with it."""
        return cast(BackboneStatus, self._call("GET", "/v1/backbone"))

    def plan_backbone(self, name: str) -> MovePlan:
        """What a move to that backbone would take and lose at each site. It changes nothing."""
        body = {"name": name}
        return cast(MovePlan, self._call("POST", "/v1/backbone/plan", seconds=None, json=body))

    def change_backbone(
        self,
        name: str,
        *,
        without: Sequence[str] = (),
        accept_loss: Sequence[str] = (),
        wait: bool = True,
        progress: Callable[[BackboneStatus], None] | None = None,
    ) -> None:
        """Move the fleet to another backbone, and with `wait` return once it has moved.

        The switch does not wait for the nodes named in `without`. Any other node that lacks
        pictures raises ConflictError, unless it is named in `accept_loss`. `progress` is called
        about twice a second.
        """
        plan = self.plan_backbone(name)
        if not plan["same"]:
            body = {
                "name": plan["backbone"],
                "without": [self.find_node(node)["name"] for node in without],
                "accept_loss": [self.find_node(node)["name"] for node in accept_loss],
            }
            self._call("PUT", "/v1/backbone", seconds=None, json=body)
        while wait and not self._has_moved(plan, without, progress):
            time.sleep(POLL_SECONDS)

    def cancel_backbone_change(self) -> None:
        """Stay with the present backbone. What was computed is kept for a later try."""
        self._call("DELETE", "/v1/backbone/move")

    def remove_old_vectors(self) -> None:
        """Remove other backbones' vectors everywhere. Moving back then takes the nodes' copies."""
        self._call("DELETE", "/v1/backbone/kept")

    def _has_moved(
        self,
        plan: MovePlan,
        without: Sequence[str],
        progress: Callable[[BackboneStatus], None] | None,
    ) -> bool:
        """The server has switched, and so has every online node that was not left out."""
        state = self.backbone()
        if progress:
            progress(state)
        if plan["same"]:
            return True
        if plan["backbone"] not in (state["backbone"], state["moving_to"]):
            raise ConflictError(f"the move to {plan['backbone']} was cancelled")
        if state["obstacle"]:
            raise ConflictError(f"the move waits: {state['obstacle']}")
        if state["backbone"] != plan["backbone"]:
            return False
        head, left_out = self.status()["head"], set(map(labels.key, without))
        stuck = {site["name"] for site in state["sites"] if site["error"]}
        return head is None or all(
            node["head"] == head["version"]
            for node in self.nodes()
            if node["online"]
            and node["name"] not in stuck
            and labels.key(node["name"]) not in left_out
        )

    def export_head(self, file: str | os.PathLike[str], version: int | None = None) -> Path:
        """Save a head, by default the current one, as safetensors with its labels."""
        if version is None:
            head = self.status()["head"]
            if head is None:
                raise ConflictError("there is no head yet; teach a class with `fogsieve learn`")
            version = head["version"]
        return self._download(f"/v1/heads/{version}/safetensors", file)

    def backup(self, file: str | os.PathLike[str]) -> Path:
        """Save the whole store, the server's private key included."""
        return self._download("/v1/backup", file)


def _find(rows: Sequence[Row], name: str, kind: str, command: str) -> Row:
    by_key = {labels.key(row["name"]): row for row in rows}
    exact = (row for row in rows if row["name"] == name)
    if found := next(exact, None) or by_key.get(labels.key(name)):
        return found
    close = difflib.get_close_matches(labels.key(name), by_key, n=1)
    hint = f"did you mean {by_key[close[0]]['name']!r}? " if close else ""
    raise NotFoundError(f"there is no {kind} {name!r}; {hint}`fogsieve {command}` lists them")
