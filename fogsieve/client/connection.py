"""HTTP to one service: the key, TLS, retries, and failures turned into fogsieve's errors."""

import logging
import os
import random
import ssl
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, ClassVar, Self

import httpx

from fogsieve.addresses import is_loopback
from fogsieve.client.batches import Batch
from fogsieve.client.retry_after import retry_after
from fogsieve.errors import (
    HTTP_STATUS,
    FogsieveError,
    InvalidError,
    UnauthorizedError,
    UnavailableError,
)
from fogsieve.files import replacing
from fogsieve.trust import trusting

log = logging.getLogger(__name__)

CONNECT_SECONDS = 5
REPLY_SECONDS = 60.0
BATCH_SECONDS = 600.0  # a heavy backbone on a small board; an archive has no limit
LONGEST_PAUSE_SECONDS = 5
PASSING = (429, 502, 503, 504)  # 502 and 504 come from a proxy whose service is restarting
ERRORS = {status: error for error, status in HTTP_STATUS.items()}


class Connection:
    """What `Client` and `Admin` have in common. Threads may share one."""

    _service: ClassVar[str]
    _default_url: ClassVar[str]
    _option: ClassVar[str]  # names the command that starts the service, its option and variable

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        ca: str | os.PathLike[str] | None = None,
        patience: float = 60,
    ) -> None:
        """`ca` is a PEM file to trust. `patience` is how many seconds to keep retrying."""
        address = _parse(url or os.getenv(f"FOGSIEVE_{self._option.upper()}") or self._default_url)
        key = (api_key or os.getenv("FOGSIEVE_API_KEY", "")).strip()
        if not key.isprintable():
            raise InvalidError("the API key holds control characters")
        self.url = str(address.copy_with(userinfo=b"")).rstrip("/")
        self._patience = patience
        self._has_answered = False
        self._http = httpx.Client(
            base_url=address,
            headers={b"Authorization": f"Bearer {key}".encode()} if key else None,
            verify=_trust(address, ca or os.getenv("FOGSIEVE_CA") or None),
            trust_env=not is_loopback(address.host),
        )

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, method: str, path: str, **options: Any) -> Any:
        return self._reply(self._send(self._request(method, path, **options)))

    def _request(
        self, method: str, path: str, seconds: float | None = REPLY_SECONDS, **options: Any
    ) -> httpx.Request:
        timeout = httpx.Timeout(seconds, connect=CONNECT_SECONDS)
        return self._http.build_request(method, path, timeout=timeout, **options)

    def _send(self, request: httpx.Request, stream: bool = False) -> httpx.Response:
        """Retry while the service is busy or restarting. One that never answered fails at once."""
        deadline, pause = None, 0.1
        while True:
            try:
                response = self._http.send(request, stream=stream)
            except httpx.TransportError as error:
                problem, asked = self._unreachable(error), 0.0
                if not self._has_answered:
                    raise problem from error
            else:
                self._has_answered = True
                if response.status_code not in PASSING:
                    return response
                problem, asked = self._refusal(response), retry_after(response.headers)
            deadline = deadline or time.monotonic() + self._patience
            delay = max(pause, asked) * random.uniform(1, 1.25)
            if time.monotonic() + delay > deadline:
                raise problem
            if delay > 2:
                log.warning("trying again in %.0f s: %s", delay, problem)
            time.sleep(delay)
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)

    def _reply(self, response: httpx.Response) -> Any:
        if not response.is_success:
            raise self._refusal(response)
        try:
            return None if response.status_code == 204 else response.json()
        except ValueError:
            raise self._stranger() from None

    def _jpeg(self, path: str) -> bytes:
        response = self._send(self._request("GET", path))
        if not response.is_success:
            raise self._refusal(response)
        return response.content

    def _post_files(self, path: str, batch: Batch, listing: str, **options: Any) -> Any:
        """Post a batch, and put the files' own names back into the reply's `listing`."""
        streamed = batch.files[0].data is None
        with ExitStack() as stack:
            parts = []
            for index, file in enumerate(batch.files):
                body = stack.enter_context(Path(file.name).open("rb")) if streamed else file.data
                parts.append(("files", (batch.wire_name(index), body, "application/octet-stream")))
            seconds = None if streamed else BATCH_SECONDS
            request = self._request("POST", path, seconds, files=parts, **options)
            if not streamed:
                request.read()  # one write to the socket, in place of six a file
            response = self._send(request)
        all_rejected = response.status_code == 422 and listing in response.json()
        reply = response.json() if all_rejected else self._reply(response)
        for entry in reply[listing]:
            entry["name"] = batch.own_name(entry["name"])
        return reply

    def _download(self, path: str, file: str | os.PathLike[str]) -> Path:
        """Write a reply to a file that only its owner can read, whole or not at all."""
        target = Path(file)
        if target.is_dir() or not target.parent.is_dir():
            raise InvalidError(f"cannot write {target}: name a file in a folder that exists")
        with closing(self._send(self._request("GET", path, seconds=600), stream=True)) as response:
            if not response.is_success:
                raise self._refusal(response)
            try:
                with replacing(target) as out:
                    out.writelines(response.iter_bytes())
            except httpx.TransportError as error:
                raise self._unreachable(error) from error
        return target

    def _refusal(self, response: httpx.Response) -> FogsieveError:
        response.read()
        status = response.status_code
        try:
            detail = response.json()["detail"]
        except (ValueError, KeyError, TypeError):
            detail = f"{self.url} answered {status} {response.reason_phrase}"
        if status == 401:
            return UnauthorizedError(f"set FOGSIEVE_API_KEY to the key of {self.url} ({detail})")
        if status in (404, 405) and detail in ("Not Found", "Method Not Allowed"):
            return UnavailableError(f"{self._stranger()}. If it is one, it needs upgrading")
        if isinstance(detail, list):  # FastAPI's own validation
            detail = "; ".join(f"{item['loc'][-1]}: {item['msg']}" for item in detail)
        return ERRORS.get(status, UnavailableError)(detail)

    def _stranger(self) -> FogsieveError:
        return UnavailableError(
            f"{self.url} is not a fogsieve {self._service}; give its address with --{self._option}"
        )

    def _unreachable(self, error: httpx.TransportError) -> FogsieveError:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            advice = "If it has a private certificate, name that file in FOGSIEVE_CA"
        elif isinstance(error, httpx.ConnectError) and "SSL" not in str(error):
            advice = (
                f"Start one with `fogsieve up` or `fogsieve {self._option}`, "
                f"or give its address with --{self._option}"
            )
        else:
            advice = "Check that it is running, its REST port, and whether it serves http or https"
        cause = str(error).rstrip(".") or type(error).__name__
        return UnavailableError(f"no {self._service} answers at {self.url} ({cause}). {advice}.")


def _parse(url: str) -> httpx.URL:
    try:
        address = httpx.URL(url if "://" in url else f"http://{url}")
        if address.scheme in ("http", "https") and address.host and (address.port or 0) < 2**16:
            return address
    except httpx.InvalidURL:
        pass
    raise InvalidError(f"{url!r} is not an address such as http://127.0.0.1:8000")


def _trust(address: httpx.URL, ca: str | os.PathLike[str] | None) -> ssl.SSLContext:
    if address.scheme == "http":  # loading the system's certificates costs more than a prediction
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        return trusting(ca)
    except OSError as error:
        raise InvalidError(f"cannot read a PEM certificate from {ca}: {error}") from error
