"""Events as HTTP requests, one for each."""

import asyncio

import httpx

from fog_service.events.log import EventLog
from fog_service.events.outlet import Outlet
from fogsieve.addresses import is_loopback
from fogsieve.errors import UnavailableError
from fogsieve.replies.cameras import Event
from fogsieve.secret_urls import SecretUrl
from fogsieve.trust import trusting

REPLY_SECONDS = 10
USAGE = "--webhook takes an http:// or https:// URL"


class Webhook(Outlet):
    name = "webhook"

    def __init__(self, url: str, events: EventLog) -> None:
        super().__init__(SecretUrl.parse(url, ("http", "https"), USAGE), events)
        self._trust = trusting()

    async def deliver(self) -> None:
        async with httpx.AsyncClient(
            auth=self.url.logins()[0] if self.url.user or self.url.password else None,
            verify=self._trust,
            trust_env=not is_loopback(self.url.hostname),
            timeout=REPLY_SECONDS,
        ) as client:
            while True:
                await self.events.bell.until(lambda: self.events.newest > self.delivered)
                for event in await self.next_events():
                    await self._post(client, event)
                    self.delivered = event["id"]
                    self.works()
                await self.save()

    async def _post(self, client: httpx.AsyncClient, event: Event) -> None:
        try:
            async with (
                asyncio.timeout(REPLY_SECONDS),
                client.stream("POST", self.url.with_login(), json=event) as response,
            ):
                async for _ in response.aiter_raw():  # so that the connection can be used again
                    pass
        except httpx.ConnectError as error:
            raise UnavailableError(f"cannot connect ({error})") from None
        except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
            raise UnavailableError(f"no answer ({type(error).__name__})") from None
        if not response.is_success:
            raise UnavailableError(f"it answered {response.status_code}, and only 2xx counts")
