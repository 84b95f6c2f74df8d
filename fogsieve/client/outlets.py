"""The client's calls for outlets: the broker, called `mqtt`, and the `webhook`."""

from fogsieve.client.connection import Connection
from fogsieve.errors import InvalidError
from fogsieve.replies import OutletRow, SetAside


class OutletMethods(Connection):
    def outlets(self) -> list[OutletRow]:
        """The broker and the webhook that events go to."""
        rows: list[OutletRow] = self._call("GET", "/v1/events/outlets")
        return rows

    def set_aside(self, outlet: str, last: int = 100) -> list[SetAside]:
        """The last events that the outlet's other end refused for good, and why."""
        rows: list[SetAside] = self._call("GET", _path(outlet, "set-aside"), params={"last": last})
        return rows

    def resend_events(self, outlet: str, event: int | None = None) -> int:
        """Send one event that was set aside again, or all. Gives their number."""
        params = {} if event is None else {"event": event}
        return int(self._call("POST", _path(outlet, "resend"), params=params)["events"])

    def dismiss_events(self, outlet: str, event: int | None = None) -> int:
        """Give up one event that was set aside, or all. Gives their number."""
        params = {} if event is None else {"event": event}
        return int(self._call("DELETE", _path(outlet, "set-aside"), params=params)["events"])


def _path(outlet: str, end: str) -> str:
    if outlet not in ("mqtt", "webhook"):
        raise InvalidError("an outlet is called mqtt or webhook")
    return f"/v1/events/outlets/{outlet}/{end}"
