"""Asking an HTTP camera for its picture: through redirects, logins and old TLS."""

import functools
import re
import ssl
from urllib.request import parse_http_list

import httpx

from fog_service.cameras.sources import feed
from fogsieve.errors import BusyError, UnavailableError
from fogsieve.secret_urls import SecretUrl
from fogsieve.trust import trusting, trusting_anyone

FRESH = {"Cache-Control": "no-cache", "Pragma": "no-cache"}  # the second for older caches
MOST_REQUESTS = 10  # for one picture
# Digest challenges that name another algorithm cannot be answered.
OTHER_ALGORITHM = re.compile(r'algorithm="?(?!(MD5|SHA|SHA-256|SHA-512)(-sess)?"?(,|$))\w', re.I)


class Requests:
    """The password is sent only when asked for, in the way named, and to the camera's host."""

    def __init__(self, url: SecretUrl, login: tuple[str, str]) -> None:
        self._url, self._login = url, login
        # A camera has no use for a fragment, so a # in the query belongs to a password.
        place, mark, query = url.with_login().partition("?")
        self._address = httpx.URL(place + mark + query.replace("#", "%23"))
        self._auths: dict[tuple[str, bytes], httpx.Auth] = {}  # by scheme, host and port
        self._client = httpx.AsyncClient(
            verify=_trust(feed.checks_certificate(url)),
            trust_env=False,  # a camera is not behind the site's proxy
            timeout=httpx.Timeout(None, connect=feed.CONNECT_SECONDS),
            headers=FRESH,
            event_hooks={"response": [_single_out_digest]},
        )

    async def aclose(self) -> None:
        await self._client.aclose()

    async def get(self) -> httpx.Response:
        """A successful reply, whose body is yet to be read."""
        address = self._address
        # httpx can follow redirects, but would answer a digest challenge for the first address.
        for _ in range(MOST_REQUESTS):
            origin = address.scheme, address.netloc
            request = self._client.build_request("GET", address)
            response = await self._client.send(request, auth=self._auths.get(origin), stream=True)
            if response.is_success:
                return response
            await response.aclose()
            if response.next_request:
                address = response.next_request.url
            elif response.status_code == 401 and any(self._login) and origin not in self._auths:
                self._auths[origin] = self._auth_for(response)
            else:
                raise self._refusal(response.status_code)
        raise UnavailableError("the camera redirects in a circle: check the path")

    def _auth_for(self, response: httpx.Response) -> httpx.Auth:
        asker, camera = response.url, self._address
        if asker.host != camera.host or (camera.scheme, asker.scheme) == ("https", "http"):
            raise UnavailableError(
                f"the camera redirects to {asker.scheme}://{asker.host}, which wants a password:"
                " if that is the camera too, give it as the source"
            )
        is_digest = response.headers.get("www-authenticate", "").lower().startswith("digest ")
        return httpx.DigestAuth(*self._login) if is_digest else httpx.BasicAuth(*self._login)

    def _refusal(self, status: int) -> Exception:
        if status in (401, 403):
            return feed.login_refused(self._url)
        if status == 404:
            return feed.no_such_path()
        if status == 400:
            return UnavailableError(
                "the camera answered 400: is that port for rtsp:// or https://?"
            )
        return BusyError(f"the camera answered with status {status}")


@functools.cache
def _trust(check: bool) -> ssl.SSLContext:
    return trusting() if check else trusting_anyone()


async def _single_out_digest(response: httpx.Response) -> None:
    """One header may hold several challenges, but httpx reads a digest only if it is alone."""
    challenges: list[str] = []
    for item in filter(None, parse_http_list(response.headers.get("www-authenticate", ""))):
        if challenges and re.match(r"[\w-]+\s*=", item):
            challenges[-1] += f", {item}"
        else:
            challenges.append(item)
    for challenge in challenges:
        if challenge.lower().startswith("digest ") and not OTHER_ALGORITHM.search(challenge):
            response.headers["www-authenticate"] = challenge
            return
