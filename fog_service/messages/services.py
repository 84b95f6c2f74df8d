"""Apprise, which speaks to the services. Its URLs are secrets, so none of its own words get out.

Importing it takes time and memory, so only the threads that send do that.
"""

import logging
import re
from typing import Any

import apprise
import requests
from apprise.attachment.memory import AttachMemory

from fog_service.events.outlet import refusal
from fogsieve.errors import InvalidError, UnavailableError
from fogsieve.trust import trusting

TITLE = "fogsieve"
REPLY_SECONDS = 20  # Apprise's own 4 s would send a slow service the same message again and again
USAGE = (
    "Apprise cannot use that URL. It looks like tgram://BOT_TOKEN/CHAT_ID or ntfys://ntfy.sh/TOPIC;"
    " see https://appriseit.com"
)
FOR_PROGRAMS = ("JSON", "XML", "Form")
# Chat services call people for @everyone and <!channel>. An invisible word joiner stops that.
_MENTION = re.compile(r"(?<!\w)@(?=[\w&])|<(?=[!#]|\w+:)")
_STATUS = re.compile(r"\berror=([1-5]\d\d)\b")

# A URL may name a file as its template, and none of the node's may leave that way.
# After a redirect the request would go on without its message, and seem to have succeeded.
_ASSET = apprise.AppriseAsset(
    app_id=TITLE, app_desc=TITLE, allow_path="", interpret_emojis=False, http_redirects=False
)


class _TrustingAdapter(requests.adapters.HTTPAdapter):
    """Trusts the authorities that the rest of the node does, and not only those of `requests`."""

    def build_connection_pool_key_attributes(
        self, request: requests.PreparedRequest, verify: Any, cert: Any = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        host, tls = super().build_connection_pool_key_attributes(request, verify, cert)
        if verify and host["scheme"] == "https":
            tls["ssl_context"] = trusting()
        return host, tls


# Apprise makes its own sessions, and this is the only way into them.
requests.sessions.HTTPAdapter = _TrustingAdapter  # type: ignore[attr-defined]

for name in ("apprise", "urllib3"):
    logging.getLogger(name).propagate = False


def check(url: str, pictures: bool) -> str:
    """Gives the service's name."""
    service = _service(url)
    if len(service) > 1:  # if one of them failed, every retry would reach the others again
        raise InvalidError("that URL names several targets: add a recipient for each")
    if pictures and not service.attachment_support:
        raise InvalidError(f"{service.service_name} takes no pictures")
    return str(service.service_name)


def send(url: str, text: str, jpeg: bytes | None) -> str | None:
    """Gives the reason if the service refuses it for good. A failure that may pass is raised."""
    service = _service(url)
    service.socket_read_timeout = max(service.socket_read_timeout, REPLY_SECONDS)
    if str(service.service_name) not in FOR_PROGRAMS:
        text = _MENTION.sub("\\g<0>\u2060", text)
    picture = AttachMemory(jpeg, "picture.jpg", "image/jpeg") if jpeg else None
    with apprise.Apprise(service, _ASSET).notify(
        text, TITLE, body_format=apprise.NotifyFormat.TEXT, attach=picture
    ) as result:
        if result:
            return None
        found = _STATUS.search(" ".join(entry.message for entry in result.logs()))
    if not found:
        raise UnavailableError("the service cannot be reached, or did not take the message")
    return refusal(int(found[1]))


def _service(url: str) -> apprise.NotifyBase:
    try:
        service = apprise.Apprise.instantiate(url, _ASSET)
    except Exception:  # some of its parsers raise, and quote what they were given
        service = None
    if service is None:
        raise InvalidError(USAGE)
    service.retry, service.optional = 0, False  # the node retries, and must hear of every failure
    return service
