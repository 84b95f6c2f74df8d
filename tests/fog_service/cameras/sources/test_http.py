"""HTTP cameras, with the habits of real firmware."""

import asyncio
import io
import random
import ssl
import time
from urllib.parse import parse_qs, urlsplit

import httpx
import numpy as np
import pytest
from PIL import Image

from fog_service.cameras.sources import pace
from fog_service.cameras.sources.http_replies import pictures
from fogsieve.errors import UnauthorizedError, UnavailableError
from fogsieve.secret_urls import SecretUrl
from tests.cameras import ScriptedCamera, certificate, frames_of, has_digest, jpeg, scene
from tests.pictures import encode

PIXELS = scene("open")
PICTURE = jpeg(PIXELS)
THUMBNAIL = b"Exif\0\0" + jpeg(PIXELS[:16, :16])
PICTURES = [
    PICTURE,
    PICTURE[:2] + b"\xff\xe1" + (2 + len(THUMBNAIL)).to_bytes(2) + THUMBNAIL + PICTURE[2:],
    PICTURE[:2] + b"\xff\xff\xfe\0\x0a--b1\r\n\xff\xd9" + PICTURE[2:],  # padding and a comment
    encode(Image.fromarray(PIXELS), "JPEG", progressive=True),
]
DIGEST = 'Digest realm="camera", nonce="n", qop="auth,auth-int"'


def read(body, headers, query="", seed=0):
    """The pictures of a reply that comes in pieces of any size."""

    async def chunks():
        generator, file = random.Random(seed), io.BytesIO(body)
        while chunk := file.read(generator.choice([1, 2, 3, 50, 999, 99_999])):
            yield chunk

    async def collect():
        url = SecretUrl.parse(f"http://camera/{query}", ("http",), "")
        response = httpx.Response(200, headers=headers, content=chunks())
        return [picture async for picture in pictures(response, url)]

    return asyncio.run(collect())


def shows_the_picture(source):
    (frame,) = frames_of(source)
    return np.array_equal(frame.pixels(), Image.open(io.BytesIO(PICTURE)))


@pytest.mark.parametrize(
    "kind",
    [
        "multipart/x-mixed-replace",
        "multipart/x-mixed-replace;boundary=b1",
        'Multipart/X-Mixed-Replace; boundary="--another"',
        "video/x-motion-jpeg",
        "image/jpeg",
        "text/html",
        "",
    ],
)
def test_a_stream_is_read_whatever_lies_between_its_pictures(kind):
    betweens = [b"", b"\r\n", b"--b1\n\n", b"\r\nContent-Length: 5\r\n\r\n"]
    betweens += [b"\r\n--b1\r\nContent-Type: text/xml\r\n\r\n<motion/>\r\n--b1\r\n\r\n"]
    for seed, between in enumerate(betweens):
        body = b"".join(between + picture for picture in PICTURES)
        assert read(body, {"Content-Type": kind}, seed=seed) == PICTURES


def test_a_stream_may_hold_png_pictures():
    png = encode(Image.fromarray(PIXELS), "PNG")
    like_jpeg = png[:-12] + b"\xff\xd8\xff\xd9" + png[-12:]
    parts = [png, like_jpeg, PICTURE, png[:999] + b"\r\n--b\r\n\r\n", png]
    body = b"".join(b"\r\n--b\r\n\r\n" + part for part in [*parts[:3], parts[3] + png])
    for seed in range(5):
        assert read(body, {"Content-Type": "multipart/x-mixed-replace"}, seed=seed) == parts


def test_a_stream_of_other_pictures_is_not_called_silent(monkeypatch):
    def answer(request):
        request.reply(200, Content_Type="multipart/x-mixed-replace; boundary=b")
        while camera.open:
            request.wfile.write(b"--b\r\n\r\n" + encode(Image.new("RGB", (9, 9)), "BMP"))
            time.sleep(0.05)

    monkeypatch.setattr(pace, "LONGEST_WAIT_SECONDS", 2)
    with ScriptedCamera(answer) as camera, pytest.raises(UnavailableError, match="JPEG or PNG"):
        frames_of(f"http://{camera.address}/")


@pytest.mark.parametrize("length", [3, 30, 300, 3000])
def test_a_picture_that_is_cut_short_costs_no_more_than_the_next(length):
    body = b"\r\n--b\r\n\r\n".join([b"", PICTURE[:length], *PICTURES])
    assert read(body, {})[-3:] == PICTURES[1:]


@pytest.mark.parametrize("kind", ["text/html", "text/plain", "application/json", ""])
def test_a_snapshot_is_read_whatever_its_type(kind):
    png = encode(Image.fromarray(PIXELS), "PNG") + PICTURE
    assert read(png, {"Content-Type": kind}) == [png]
    for picture in PICTURES:
        assert read(picture, {"Content-Type": kind}) == [picture]
        assert read(picture, {"Content-Type": kind, "Content-Length": "9"}) == [picture]


@pytest.mark.parametrize(
    "body",
    [
        b'[{"cmd":"Snap","code":1,"error":{"detail":"login failed","rspCode":-7}}]',
        b'[{"cmd":"Snap","code":1,"error":{"rspCode" : -6}}]',
        b"<CGI_Result>\n    <result>-2</result>\n</CGI_Result>",
        b"<userCheck><statusValue>401</statusValue></userCheck>",
        b"Error\r\nInvalid Authority!",
        b'var result="Auth Failed";',
        b"<html><body>Error: username or password error</body></html>",
    ],
)
def test_a_login_that_is_refused_with_status_200_is_named(body):
    with pytest.raises(UnauthorizedError, match="refused the user name or password"):
        read(body, {"Content-Type": "text/html"}, "?usr=admin&pwd=wrong")


def test_other_text_is_no_refusal():
    busy = b'[{"cmd":"Snap","code":1,"error":{"detail":"max session","rspCode":-5}}]'
    assert read(busy, {}, "?user=admin&password=right") == [busy]
    with pytest.raises(UnavailableError, match="web page"):
        read(b"<!DOCTYPE html><title>Login</title>", {})


def test_caches_are_asked_for_a_fresh_snapshot_and_a_password_may_hold_a_hash():
    with ScriptedCamera(lambda request: request.reply(200, PICTURE)) as camera:
        assert shows_the_picture(f"http://{camera.address}/snap?password=a#b#&user=admin")
    request = camera.requests[0]
    assert parse_qs(urlsplit(request.path).query) == {"password": ["a#b#"], "user": ["admin"]}
    assert request.headers["Cache-Control"] == request.headers["Pragma"] == "no-cache"


def behind(challenge):
    def answer(request):
        if request.path == "/old":
            request.reply(302, Location="/new?size=2")
        elif has_digest(request, "secret"):
            request.reply(200, PICTURE)
        else:
            request.reply(401, WWW_Authenticate=challenge)

    return ScriptedCamera(answer)


@pytest.mark.parametrize(
    "challenge",
    [
        DIGEST,
        f'Basic realm="a, Digest b", {DIGEST}',
        f'{DIGEST}, Basic realm="other"',
        f"Negotiate, {DIGEST}, algorithm=SHA-512-256, {DIGEST}, algorithm=MD5",
    ],
)
@pytest.mark.parametrize("path", ["new", "old"])
def test_digest_is_answered_beside_other_challenges_and_after_a_redirect(challenge, path):
    with behind(challenge) as camera:
        assert len(frames_of(f"http://admin:secret@{camera.address}/{path}", 2, True)) == 2
    assert not any("Basic" in each.headers.get("Authorization", "") for each in camera.requests)


def test_a_wrong_password_is_sent_once():
    with behind(DIGEST) as camera, pytest.raises(UnauthorizedError):
        frames_of(f"http://admin:wrong@{camera.address}/old")
    assert sum("Authorization" in request.headers for request in camera.requests) == 1


def test_a_redirect_takes_the_password_to_another_port_but_to_no_other_host():
    def redirect(request):
        request.reply(307, Location=f"http://{request.path[1:]}:{target.port}/new")

    with behind(DIGEST) as target, ScriptedCamera(redirect) as camera:
        with pytest.raises(UnavailableError, match="redirects to http://localhost"):
            frames_of(f"http://admin:secret@{camera.address}/localhost")
        assert not any("Authorization" in request.headers for request in target.requests)
        assert shows_the_picture(f"http://admin:secret@{camera.address}/127.0.0.1")


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion")
@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1, ssl.TLSVersion.TLSv1_2])
def test_old_tls_is_spoken_at_a_private_address_only(tmp_path, version):
    with ScriptedCamera(lambda each: each.reply(200, PICTURE), certificate(tmp_path)) as camera:
        camera.tls.set_ciphers("AES128-SHA:@SECLEVEL=0")
        camera.tls.minimum_version = camera.tls.maximum_version = version
        assert shows_the_picture(f"https://{camera.address}/")
        with pytest.raises(UnavailableError, match="old TLS"):
            frames_of(f"https://localhost:{camera.port}/")
