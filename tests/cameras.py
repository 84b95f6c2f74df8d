"""Made-up cameras, and the real servers that carry their video and the node's events."""

import asyncio
import hashlib
import io
import json
import queue
import re
import socket
import ssl
import subprocess
import threading
import time
from base64 import b64encode
from contextlib import aclosing, suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
import numpy as np
import paho.mqtt.client as paho
from PIL import Image

from fog_service.cameras.sources.feed import Viewer
from fog_service.cameras.sources.kinds import Source
from fog_service.cameras.turns import Turns
from fogsieve_cli.local_fleet import free_ports, stop
from tests.fleet import eventually
from tests.needs import program
from tests.pictures import drawing, encode

SIDE, FPS = 128, 10
LEFT, RIGHT = [0, 0, 0.5, 1], [0.5, 0, 1, 1]
ENCODERS = {
    "h264": ("libx264", {"tune": "zerolatency", "x264-params": "scenecut=0"}),
    "h264 with B-frames": ("libx264", {"x264-params": "scenecut=0:bframes=2:b-adapt=0"}),
    "h264 with intra refresh": ("libx264", {"tune": "zerolatency", "intra-refresh": "1"}),
    "h265": ("libx265", {"tune": "zerolatency", "x265-params": "scenecut=0:log-level=none"}),
}


def scene(left, right="wall", seed=0, side=SIDE):
    """A frame whose halves show these kinds, under noise. The kind None is a covered lens."""
    halves = [
        Image.new("RGB", (side, side), (9, 9, 9))
        if kind is None
        else drawing(kind, seed, (SIDE, SIDE)).resize((side, side))
        for kind in (left, right)
    ]
    return np.hstack(halves)


def jpeg(pixels):
    return encode(Image.fromarray(pixels), "JPEG", quality=90)


def add_stream(container, size, codec="h264", key_seconds=2):
    encoder, options = ENCODERS[codec]
    stream = container.add_stream(encoder, FPS, options={"preset": "veryfast", **options})
    context = stream.codec_context
    context.height, context.width = size
    context.gop_size, context.thread_count = key_seconds * FPS, 1
    return stream


def video_frame(pixels, number):
    frame = av.VideoFrame.from_ndarray(pixels)
    frame.pts, frame.time_base = number, Fraction(1, FPS)
    return frame


def clip(frames, codec="h264", key_seconds=2, format="mp4"):
    """A video file of these frames."""
    file = io.BytesIO()
    with av.open(file, "w", format) as container:
        stream = add_stream(container, frames[0].shape[:2], codec, key_seconds)
        for number, pixels in enumerate(frames):
            container.mux(stream.encode(video_frame(pixels, number)))
        container.mux(stream.encode())
    return file.getvalue()


def lessons(*kinds):
    """Pictures of each kind, clean and as a video codec leaves them."""

    def pictures(kind):
        frames = [scene(kind, seed=seed) for seed in range(3)]
        with av.open(io.BytesIO(clip(frames))) as container:
            frames += [frame.to_ndarray(format="rgb24") for frame in container.decode()]
        return [jpeg(np.ascontiguousarray(frame[:, :SIDE])) for frame in frames]

    return {kind: pictures(kind) for kind in kinds}


def certificate(folder):
    """The files of a self-signed certificate for localhost, and of its key."""
    files = folder / "certificate.pem", folder / "key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext"
    names = "subjectAltName=DNS:localhost"
    _openssl(*request.split(), names, "-out", files[0], "-keyout", files[1])
    return files


def private_authority(folder, host="localhost"):
    """An authority made as most guides show, and the certificate and key that it gives `host`."""
    authority, its_key = folder / "authority.pem", folder / "authority.key"
    files, request = (folder / f"{host}.pem", folder / f"{host}.key"), folder / "request.pem"
    new_key = "req", "-newkey", "rsa:2048", "-nodes"
    _openssl(*new_key, "-x509", "-subj", "/CN=Farm", "-out", authority, "-keyout", its_key)
    _openssl(*new_key, "-subj", f"/CN={host}", "-out", request, "-keyout", files[1])
    (names := folder / "names.txt").write_text(f"subjectAltName=DNS:{host}")
    signer = "-CA", authority, "-CAkey", its_key, "-CAcreateserial"
    _openssl("x509", "-req", "-in", request, *signer, "-extfile", names, "-out", files[0])
    return authority, files


def _openssl(*words):
    subprocess.run([program("openssl"), *words], check=True, capture_output=True)


class _Program:
    def __init__(self, name, folder, host, port, configuration):
        self.host, self.port, self._log = host, port, folder / f"{name}.log"
        (folder / f"{name}.yml").write_text(configuration)
        option = ["-c"] if name == "mosquitto" else []
        self._command = [program(name), *option, folder / f"{name}.yml"]

    def start(self):
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log)
        eventually(lambda: self._listens() or self.process.poll() is not None)
        assert self.process.poll() is None, self._log.read_text()
        return self

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex((self.host, self.port)) == 0

    __enter__ = start

    def __exit__(self, *_):
        stop(self.process)


def _free_udp_pair(host):
    """An even port that is free, as is the next."""
    while True:
        with socket.socket(type=socket.SOCK_DGRAM) as a, socket.socket(type=socket.SOCK_DGRAM) as b:
            a.bind((host, 0))
            port = a.getsockname()[1]
            with suppress(OSError):
                b.bind((host, port ^ 1))
                return port & ~1


class RtspServer(_Program):
    """mediamtx, with RTSP over one transport alone. Paths under `locked` need the login."""

    USER, PASSWORD = "admin", "p@ss#w0rd!"

    def __init__(self, folder, tls=None, host="127.0.0.1", transport="tcp"):
        port, self.tls_port = free_ports(2)
        anyone = [{"action": "publish"}, {"action": "read", "path": "~^open"}]
        settings = {
            **dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False),
            "rtspAddress": f"{host}:{port}",
            "rtspTransports": [transport],
            "readTimeout": "1h",  # so that a stalled camera's connection stays open
            "authInternalUsers": [
                {"user": "any", "permissions": anyone},
                {"user": self.USER, "pass": self.PASSWORD, "permissions": [{"action": "read"}]},
            ],
            "paths": {"all_others": {}},
        }
        if transport == "udp":
            rtp = _free_udp_pair(host)
            settings |= {"rtpAddress": f"{host}:{rtp}", "rtcpAddress": f"{host}:{rtp + 1}"}
        if tls:
            settings |= {"rtspEncryption": "optional", "rtspsAddress": f"{host}:{self.tls_port}"}
            settings |= {"rtspServerCert": str(tls[0]), "rtspServerKey": str(tls[1])}
        super().__init__("mediamtx", folder, host, port, json.dumps(settings))

    def url(self, path, login=""):
        return f"rtsp://{login}{self.host}:{self.port}/{path}"


class RtspCamera(threading.Thread):
    """Publishes `self.shows`, the arguments of `scene`, live. While that is None, it stalls."""

    def __init__(self, url, *shows, codec="h264", side=SIDE, transport="tcp"):
        super().__init__(daemon=True)
        self.url, self.shows, self._codec, self._side = url, shows, codec, side
        self._options = {"rtsp_transport": transport}
        self._live, self._ended = threading.Event(), threading.Event()

    def run(self):
        with av.open(self.url, "w", "rtsp", container_options=self._options) as output:
            stream = add_stream(output, (self._side, 2 * self._side), self._codec)
            number = 0
            while not self._ended.wait(1 / FPS):
                if shows := self.shows:
                    pixels = scene(*shows, seed=number % 3, side=self._side)
                    output.mux(packets := stream.encode(video_frame(pixels, number)))
                    number += 1
                    if packets:
                        self._live.set()

    def __enter__(self):
        self.start()
        assert self._live.wait(60)
        return self

    def __exit__(self, *_):
        self._ended.set()
        self.join()


class _WebServer(ThreadingHTTPServer):
    def __init__(self, handler, tls=None):
        super().__init__(("127.0.0.1", 0), handler)
        if tls:
            self.tls = context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.port, self.open = self.server_address[1], True
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def handle_error(self, *_):
        """The node hangs up whenever it likes."""

    def __exit__(self, *_):
        self.open = False
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class HttpCamera(_WebServer):
    """Serves `self.picture` at /snapshot and /mjpeg, behind "basic", "digest" or no login."""

    PASSWORD = "p@ss#100%/?%41"

    def __init__(self, picture, login=None, tls=None):
        self.picture, self.login = picture, login
        self.busy = 0  # how many more requests to turn away
        self.pause, self.served = 0, 0  # it turns away requests that come sooner than this
        super().__init__(_CameraHandler, tls)

    def url(self, path, password=PASSWORD):
        return f"http://{f'admin:{password}@' if self.login else ''}127.0.0.1:{self.port}/{path}"


class _CameraHandler(_Handler):
    def do_GET(self):
        camera = self.server
        if camera.login and not self._is_logged_in():
            challenge = f'{camera.login.title()} realm="camera", nonce="n", qop="auth"'
            self.reply(401, WWW_Authenticate=challenge)
        elif camera.busy or time.monotonic() - camera.served < camera.pause:
            camera.busy = max(0, camera.busy - 1)
            self.reply(503)
        elif self.path == "/snapshot":
            camera.served = time.monotonic()
            self.reply(200, eventually(lambda: camera.picture), Content_Type="image/jpeg")
        elif self.path == "/mjpeg":
            # As careless as real firmware: the dashes are in the header, and parts have no length.
            self.reply(200, Content_Type="multipart/x-mixed-replace; boundary=--frame")
            while camera.open:
                if picture := camera.picture:
                    self.wfile.write(b"--frame\r\nContent-Type: image/jpeg\r\n\r\n%b\r\n" % picture)
                time.sleep(1 / FPS)
        else:
            self.reply(200 if self.path == "/" else 404, b"<html>", Content_Type="text/html")

    def _is_logged_in(self):
        given, login = self.headers.get("Authorization", ""), f"admin:{HttpCamera.PASSWORD}"
        if self.server.login == "basic":
            return given == f"Basic {b64encode(login.encode()).decode()}"
        return has_digest(self, HttpCamera.PASSWORD)


class ScriptedCamera(_WebServer):
    """Answers each request by calling `answer` with its handler, which `requests` keeps."""

    def __init__(self, answer, tls=None):
        self.answer, self.requests = answer, []
        super().__init__(_ScriptedHandler, tls)
        self.address = f"127.0.0.1:{self.port}"


class _ScriptedHandler(_Handler):
    def do_GET(self):
        self.server.requests.append(self)
        self.server.answer(self)


def has_digest(request, password):
    """Whether it answers the challenge of realm "camera" and nonce "n", as "admin"."""

    def md5(*parts):
        return hashlib.md5(":".join(parts).encode()).hexdigest()

    said = dict(re.findall(r'(\w+)="?([^",]*)', request.headers.get("Authorization", "")))
    secret, asked = md5("admin", "camera", password), md5("GET", request.path)
    nonces = ("n", said.get("nc", ""), said.get("cnonce", ""), "auth")
    return said.get("response") == md5(secret, *nonces, asked)


def frames_of(source, count=1, wants_every_frame=False):
    """The first frames of one connection to a source, with no node."""

    async def read():
        frames, viewer = [], Viewer(Turns(), lambda: wants_every_frame, lambda _: None)
        async with asyncio.timeout(120), aclosing(Source(source).frames(viewer)) as feed:
            while len(frames) < count:
                frames.append(await anext(feed))
        return frames

    return asyncio.run(read())


class Hook(_WebServer):
    """Takes a webhook's events, while `self.status` is 200."""

    def __init__(self, tls=None):
        self.status, self.events, self.refused = 200, [], 0
        super().__init__(_HookHandler, tls)
        self.url = f"http://127.0.0.1:{self.port}/hook?token=s3cret"


class _HookHandler(_Handler):
    def do_POST(self):
        event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if (status := self.server.status) == 200:
            self.server.events.append(event)
        else:
            self.server.refused += 1
        self.reply(status)


class Mosquitto(_Program):
    """A broker that wants a login, keeps its sessions through restarts, and has a port for TLS."""

    USER, PASSWORD = "node", "p@ss#w%rd"

    def __init__(self, folder, tls=None, host="127.0.0.1", more=()):
        port, self.tls_port = free_ports(2)
        make = program("mosquitto_passwd")
        subprocess.run([make, "-c", "-b", folder / "logins", self.USER, self.PASSWORD], check=True)
        lines = ["user root", f"password_file {folder}/logins", "persistence true"]
        lines += [*more, f"persistence_location {folder}/", f"listener {port} {host}"]
        if tls:
            lines += [f"listener {self.tls_port} {host}", f"certfile {tls[0]}"]
            lines += [f"keyfile {tls[1]}"]
        super().__init__("mosquitto", folder, host, port, "\n".join(lines))
        self.login = f"{self.USER}:{self.PASSWORD}@"

    def client(self, name=""):
        """Subscribed to everything. One with a name is kept its messages while it is away."""
        client = paho.Client(paho.CallbackAPIVersion.VERSION2, name, clean_session=not name)
        client.messages, subscribed = [], queue.Queue()
        client.on_message = lambda _, __, m: client.messages.append(
            (m.topic, m.payload if m.topic.endswith("/picture") else m.payload.decode())
        )
        client.on_subscribe = lambda *_: subscribed.put(True)
        client.username_pw_set(self.USER, self.PASSWORD)
        client.reconnect_delay_set(1, 1)
        client.connect(self.host, self.port)
        client.loop_start()
        client.subscribe("#", qos=1)
        subscribed.get(timeout=60)
        return client

    def retained(self):
        """{topic: payload}, as a newcomer finds them."""
        client = self.client()
        client.publish("end", "of the retained", qos=1)
        eventually(lambda: "end" in dict(client.messages))
        with suppress(OSError):
            client.disconnect()
        return {topic: payload for topic, payload in client.messages if topic != "end"}
