"""How long an HTTP reply asks its client to wait."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime

import httpx


def retry_after(headers: httpx.Headers) -> float:
    """The seconds that `Retry-After` gives, as a number or as a date; 0 if it gives none."""
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return float(value)
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(value).timestamp() - time.time()
    return 0
