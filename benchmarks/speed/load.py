"""The one client of every server. It shares their cores, so it does as little as it can."""

import http.client
import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from fogsieve.service.cores import cores

BOUNDARY = b"6f1c0de2a7b94e55b1d3"
_HEADERS = {"Content-Type": f"multipart/form-data; boundary={BOUNDARY.decode()}"}
_PART = b"--" + BOUNDARY + b'\r\nContent-Disposition: form-data; name="%s"%s\r\n\r\n'


def connect(url: str) -> closing[http.client.HTTPConnection]:
    return closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=600))


def post(connection, path: str, files: list[bytes], label: str | None = "load") -> int:
    """How many images the server labelled or accepted; anything less than all is an error."""
    parts = [_PART % (b"label", b""), label.encode(), b"\r\n"] if label else []
    for index, data in enumerate(files):
        parts += [_PART % (b"files", b'; filename="%d"' % index), data, b"\r\n"]
    connection.request("POST", path, b"".join([*parts, b"--%s--\r\n" % BOUNDARY]), _HEADERS)
    response = connection.getresponse()
    reply = json.loads(response.read())
    assert response.status == 200, reply
    done = reply.get("accepted") or sum("label" in result for result in reply["results"])
    assert done >= len(files), reply
    return done


def sustain(
    url: str, path: str, files: Callable[[], list[bytes]], going: Callable[[], bool]
) -> int:
    """Keep two requests a core in flight while `going`, and count the images done."""

    def keep_posting(_) -> int:
        with connect(url) as connection:
            done = post(connection, path, files())
            while going():
                done += post(connection, path, files())
        return done

    with ThreadPoolExecutor(2 * cores()) as pool:
        return sum(pool.map(keep_posting, range(2 * cores())))


def rate(url: str, path: str, files: Callable[[], list[bytes]], seconds: float) -> float:
    start = time.perf_counter()
    done = sustain(url, path, files, lambda: time.perf_counter() < start + seconds)
    return done / (time.perf_counter() - start)


def latencies(url: str, files: list[bytes]) -> list[float]:
    """Milliseconds for each file, sent alone after a pause, as a camera would."""
    times = []
    with connect(url) as connection:
        for data in files:
            time.sleep(0.005)
            start = time.perf_counter()
            post(connection, "/v1/predict", [data], label=None)
            times.append(1000 * (time.perf_counter() - start))
    return times
