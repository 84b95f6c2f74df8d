"""The client's calls for messages, their recipients and their rules."""

from urllib.parse import quote

from fogsieve.client.connection import Connection
from fogsieve.errors import InvalidError
from fogsieve.replies import MessageRow, RecipientRow, RuleRow

TEST_SECONDS = 90  # Apprise gives up after 60


class MessageMethods(Connection):
    def recipients(self) -> list[RecipientRow]:
        """Who is sent messages, and how many wait for each."""
        rows: list[RecipientRow] = self._call("GET", "/v1/messages/recipients")
        return rows

    def set_recipient(
        self,
        name: str,
        url: str | None = None,
        *,
        pictures: bool | None = None,
        problems: bool | None = None,
    ) -> RecipientRow:
        """Add or change a recipient, by its Apprise URL. What is left out stays.

        A new one is sent no pictures, and is told of cameras' problems.
        """
        spec = _given(url=url, pictures=pictures, problems=problems)
        row: RecipientRow = self._call("PUT", _path(name), json=spec)
        return row

    def remove_recipient(self, name: str) -> None:
        """Forget a recipient, its messages, and the rules that are for it alone."""
        self._call("DELETE", _path(name))

    def test_recipient(self, name: str) -> None:
        """Send a test message now. ConflictError says why it failed."""
        self._call("POST", f"{_path(name)}/test", seconds=TEST_SECONDS)

    def rules(self) -> list[RuleRow]:
        """Each rule, with its region's and its class's present names."""
        rows: list[RuleRow] = self._call("GET", "/v1/messages/rules")
        return rows

    def add_rule(
        self,
        camera: str,
        region: str,
        label: str | None = None,
        *,
        unknown: bool = False,
        fewer_than: int | None = None,
        more_than: int | None = None,
        seconds: float = 0,
        quiet: float | None = None,
        to: str | None = None,
    ) -> RuleRow:
        """Tell one recipient, or all, when the region has shown a class for some `seconds`.

        A counting region's rule has `fewer_than` or `more_than`. With no class, all things count.
        No new message follows within `quiet` seconds of the condition's end, by default 300.
        """
        condition = _given(label=label, unknown=unknown, fewer_than=fewer_than, more_than=more_than)
        spec = _given(camera=camera, region=region, seconds=seconds, quiet=quiet, to=to)
        row: RuleRow = self._call("POST", "/v1/messages/rules", json=spec | condition)
        return row

    def remove_rule(self, id: int) -> None:
        """Its messages that wait are still sent."""
        self._call("DELETE", f"/v1/messages/rules/{id:d}")

    def messages(self, last: int = 100) -> list[MessageRow]:
        """The last few, sent or not, and all that are set aside. Oldest first."""
        rows: list[MessageRow] = self._call("GET", "/v1/messages", params={"last": last})
        return rows

    def resend_messages(self, recipient: str) -> int:
        """Send its messages that were set aside again. Gives their number."""
        return int(self._call("POST", f"{_path(recipient)}/resend")["messages"])

    def dismiss_messages(self, recipient: str) -> int:
        """Give up its messages that wait or are set aside. Gives their number."""
        return int(self._call("DELETE", f"{_path(recipient)}/unsent")["messages"])


def _given(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value is not None}


def _path(name: str) -> str:
    if "/" in name or not name.strip("."):  # not repeated here, since it may be the URL
        raise InvalidError(
            "the name of a recipient cannot have a / or only dots; the name comes first, and then"
            " the URL"
        )
    return f"/v1/messages/recipients/{quote(name, safe='')}"
