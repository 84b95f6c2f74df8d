"""Events as HTTP requests, one for each."""

import asyncio
from base64 import b64encode

import httpx

from fog_service.events.log import EventLog
from fog_service.events.outlet import Outlet, refusal
from fogsieve.addresses import is_loopback
from fogsieve.errors import UnavailableError
from fogsieve.replies import Event
from fogsieve.secret_urls import SecretUrl
from fogsieve.trust import trusting

REPLY_SECONDS = 10
BODY_SECONDS = 1
USAGE = "--webhook takes an http:// or https:// URL"


class Webhook(Outlet):
    name = "webhook"

    def __init__(self, url: str, events: EventLog, sends_pictures: bool) -> None:
        super().__init__(SecretUrl.parse(url, ("http", "https"), USAGE), events, sends_pictures)
        self._trust = trusting()
        self._status: int | None = None  # of the answer to the request in hand

    async def deliver(self) -> None:
        async with httpx.AsyncClient(
            auth=self.url.logins()[0] if self.url.user or self.url.password else None,
            verify=self._trust,
            trust_env=not is_loopback(self.url.hostname),
            timeout=REPLY_SECONDS,
            event_hooks={"response": [self._note_status]},
        ) as client:
            while True:
                await self.events.bell.until(lambda: self.is_behind)
                try:
                    for event in await self.next_events():
                        await self._send(client, event)
                finally:
                    await self.save()

    async def _send(self, client: httpx.AsyncClient, event: Event) -> None:
        status = await self._post(client, event)
        reason = None if httpx.codes.is_success(status) else refusal(status)
        self.pass_on(event, reason)
        self.works()
        if reason:
            await self.save()

    async def _post(self, client: httpx.AsyncClient, event: Event) -> int:
        """The status is the answer. A body that never ends, or a bad Location, changes nothing."""
        body = dict(event)
        if self.sends_pictures:
            jpeg = await self.events.jpeg(event["id"])
            body["jpeg"] = b64encode(jpeg).decode() if jpeg else None
        self._status = None
        try:
            async with (
                asyncio.timeout(REPLY_SECONDS),
                client.stream("POST", self.url.with_login(), json=body) as response,
                asyncio.timeout(BODY_SECONDS),
            ):
                async for _ in response.aiter_raw():  # so that the connection can be used again
                    pass
                return response.status_code
        except httpx.ConnectError as error:
            raise UnavailableError(f"cannot connect ({error})") from None
        except (httpx.HTTPError, httpx.InvalidURL, ValueError, TimeoutError) as error:
            if self._status:
                return self._status
            raise UnavailableError(f"no answer ({type(error).__name__})") from None

    async def _note_status(self, response: httpx.Response) -> None:
        self._status = response.status_code
