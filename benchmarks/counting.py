"""python -m benchmarks.counting [PART...]: counting regions, through a real node."""

import csv
import io
import json
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from statistics import mean, median

import av
import numpy as np
import psutil
from PIL import Image
from scipy import ndimage

import fogsieve
from benchmarks import report
from fog_service.pictures import WHOLE, Box
from tests.fleet import Fleet, eventually
from tests.pictures import encode

DRAWS = range(5)
CASES = (("chess", 3), ("chess", 10), ("bccd", 10), ("bees", 9))
YARD_EVERY = 5  # of its frames, one is scored
WALKER_LEVELS, WALKER_PIXELS = 30, 25  # by which a walker differs from the ground, and in how many
TIMED_SIZE, TIMED_FRAMES = (640, 480), 40

Frame = tuple[bytes, list[dict]]  # an image file, and its things


def coco(name: str, split: str) -> list[Frame]:
    folder = report.datasets() / "things" / name / split
    found = json.loads((folder / "annotations.json").read_text())
    names = {each["id"]: each["name"] for each in found["categories"]}
    frames = []
    for image in found["images"]:
        size, things = 2 * (image["width"], image["height"]), []
        for each in found["annotations"]:
            x, y, width, height = each["bbox"]
            if each["image_id"] == image["id"] and width and height:
                box = np.divide([x, y, x + width, y + height], size).tolist()
                things.append({"label": names[each["category_id"]], "box": box})
        frames.append(((folder / image["file_name"]).read_bytes(), things))
    return frames


@contextmanager
def started() -> Iterator[tuple[fogsieve.Client, psutil.Process]]:
    with tempfile.TemporaryDirectory() as folder, Fleet(folder) as fleet:
        fleet.start_server()
        node = fleet.start_node("node", "--device", "cpu")
        with fogsieve.Client(node.url) as client:
            yield client, psutil.Process(node.process.pid)


def teach(client: fogsieve.Client, camera: str, frames: list[Frame], box: Box = WHOLE) -> None:
    client.set_camera(camera, None, regions={"all": {"box": list(box), "count": True}})
    for data, things in frames:
        client.post_frame(camera, data)
        client.mark_things(camera, "all", things)


def find(client: fogsieve.Client, camera: str, data: bytes) -> list[dict]:
    return client.post_frame(camera, data)["regions"]["all"]["things"]


def right_finds(found: list[dict], true: list[dict]) -> int:
    """Each true box bears out one find: the surest of its class whose centre it holds."""
    free = list(true)
    for thing in sorted(found, key=lambda thing: -thing["confidence"]):
        box = Box(*thing["box"])
        own = [
            t for t in free if t["label"] == thing["label"] and Box(*t["box"]).holds_centre_of(box)
        ]
        if own:
            free.remove(min(own, key=lambda t: np.abs(np.subtract(t["box"], box)).sum()))
    return len(true) - len(free)


def things() -> report.Rows:
    """On `test`, from frames drawn from `train`. All of `bees` is drawn, in five orders."""
    rows = []
    for name, number in CASES:
        train, test, scores, errors = coco(name, "train"), coco(name, "test"), [], []
        with started() as (client, _):
            for draw in DRAWS:
                camera, drawn = f"draw {draw}", np.random.default_rng(draw).permutation(len(train))
                teach(client, camera, [train[n] for n in drawn[:number]])
                assert client.close_round()["state"] == "learned"
                pairs = [(find(client, camera, data), true) for data, true in test]
                right = sum(right_finds(*pair) for pair in pairs)
                scores.append(200 * right / sum(len(found) + len(true) for found, true in pairs))
                for found, true in pairs:
                    gaps = Counter(thing["label"] for thing in found)
                    gaps.subtract(thing["label"] for thing in true)
                    errors.append((abs(len(found) - len(true)), sum(map(abs, gaps.values()))))
        total, by_class = np.mean(errors, axis=0).round(2).tolist()
        rows.append(
            {
                "set": name,
                "frames": number,
                "F1": round(mean(scores), 1),
                "worst draw": round(min(scores), 1),
                "things a frame": round(mean(len(true) for _, true in test), 1),
                "error of the total": total,
                "errors of the classes, summed": by_class,
            }
        )
    return rows


def yard_footage() -> tuple[list[np.ndarray], dict[int, bool], Box]:
    """The frames, whether someone is in the region in each labelled one, and the region."""
    folder = report.datasets() / "scenes/yard"
    rows = list(csv.DictReader((folder / "regions.csv").read_text().splitlines()))
    with av.open(str(folder / "yard.mp4")) as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    box = Box(*(float(rows[0][edge]) for edge in Box._fields))
    return frames, {int(row["frame"]): row["label"] == "person" for row in rows}, box


def walkers(frames: list[np.ndarray], number: int, region: Box) -> list[dict]:
    """The footage has no boxes, so these are around what differs from the frames near it.

    Shadows lie flat, and are left out. Walkers who touch cannot be parted, and then there are none.
    """
    ground = np.median(frames[max(0, number - 60) : number + 60 : 8], axis=0)
    differs = np.abs(frames[number] - ground).max(axis=2) > WALKER_LEVELS
    upright = ndimage.binary_opening(ndimage.binary_closing(differs), np.ones((5, 1)))
    parts, _ = ndimage.label(ndimage.binary_closing(upright, np.ones((7, 1))))
    size, boxes = 2 * differs.shape[::-1], []
    for rows, columns in ndimage.find_objects(parts):
        box = Box(*np.divide([columns.start, rows.start, columns.stop, rows.stop], size).tolist())
        if upright[rows, columns].sum() >= WALKER_PIXELS and region.holds_centre_of(box):
            if rows.stop - rows.start < 1.7 * (columns.stop - columns.start):
                return []
            boxes.append({"label": "person", "box": list(box)})
    return boxes


def yard_lessons(frames, truth, region, draw: int) -> dict[int, list[dict]]:
    """Three frames with walkers, and an empty one."""
    drawn = np.random.default_rng(draw).permutation(list(truth)).tolist()
    marked = ((n, own) for n in drawn if truth[n] and (own := walkers(frames, n, region)))
    return dict(next(marked) for _ in range(3)) | {next(n for n in drawn if not truth[n]): []}


def yard() -> report.Rows:
    frames, truth, region = yard_footage()
    files, scores = [encode(Image.fromarray(frame), "JPEG", quality=95) for frame in frames], []
    with started() as (client, _):
        for draw in DRAWS:
            camera, lessons = f"draw {draw}", yard_lessons(frames, truth, region, draw)
            teach(client, camera, [(files[n], own) for n, own in lessons.items()], region)
            assert client.close_round()["state"] == "learned"
            tested = [n for n in list(truth)[::YARD_EVERY] if n not in lessons]
            scores.append(
                100 * mean(bool(find(client, camera, files[n])) == truth[n] for n in tested)
            )
    return [{"frames right, %": round(mean(scores), 1), "worst draw": round(min(scores), 1)}]


def learning() -> report.Rows:
    """The seconds from the tenth frame's lesson to a state that is made with it."""
    rows = []
    for name in ("chess", "bccd", "bees"):
        frames = (coco(name, "train") + coco(name, "test"))[:10]
        with started() as (client, _):
            began = time.monotonic()
            teach(client, "camera", frames)
            last = time.monotonic()
            eventually(lambda: client.cameras()[0]["regions"]["all"]["counts"])
            done = time.monotonic()
        seconds = {"after the last, s": done - last, "with posting and marking": done - began}
        rows.append({"set": name} | {what: round(value, 1) for what, value in seconds.items()})
    return rows


def _ssdlite():
    """Its network alone, at its own 320×320, without the sorting of its boxes."""
    import onnxruntime
    import torch
    from torchvision.models.detection import ssdlite320_mobilenet_v3_large

    class Network(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.whole = ssdlite320_mobilenet_v3_large(weights=None, weights_backbone=None)

        def forward(self, images):
            return tuple(self.whole.head(list(self.whole.backbone(images).values())).values())

    program = torch.onnx.export(Network().eval(), (torch.zeros(1, 3, 320, 320),), verbose=False)
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString(), options)

    def detect(pixels: np.ndarray) -> None:
        small = np.asarray(Image.fromarray(pixels).resize((320, 320)), np.float32) / 127.5 - 1
        session.run(None, {session.get_inputs()[0].name: small.transpose(2, 0, 1)[None]})

    return detect


def speed() -> report.Rows:
    """One thread's time for a 640×480 region, from its pixels. The finder reads it at full size."""
    from threadpoolctl import threadpool_limits

    from fog_service.features import backbones, scenes
    from fog_service.features.backbones.cpu import CpuRunner
    from fog_service.features.copies import small_copy
    from fog_service.features.decoding import decode_whole
    from fog_service.features.stages import CpuStages
    from fog_service.finding import training
    from fog_service.finding.examples import MarkedFrame
    from fog_service.pictures import Picture

    export = backbones.export("default", backbones.default_cache())
    runner, stages, detect = CpuRunner(export, "auto", 1), CpuStages(export, 1), _ssdlite()
    frames = [
        (Image.open(io.BytesIO(data)).resize(TIMED_SIZE), [Box(*thing["box"]) for thing in own])
        for data, own in coco("chess", "train")[:TIMED_FRAMES]
    ]
    marked = [MarkedFrame(encode(image, "JPEG"), WHOLE, boxes) for image, boxes in frames[:3]]
    finder = replace(training.train(stages, marked), frame_pixels=np.prod(TIMED_SIZE))

    def classify(pixels: np.ndarray) -> None:
        (square,) = runner.decode([pixels])
        runner([square])
        small_copy(pixels, square)

    def find_things(pixels: np.ndarray) -> None:
        finder.find(stages, decode_whole(scenes.of(Picture("", pixels), WHOLE).copy), WHOLE)

    ways = {"one classification": classify, "finding": find_things, "SSDLite": detect}
    seconds = {name: [] for name in ways}
    with threadpool_limits(1, user_api="blas"):
        for name, way in [*ways.items()] * 3:
            for image, _ in frames:
                pixels, began = np.asarray(image), time.perf_counter()
                way(pixels)
                seconds[name].append(time.perf_counter() - began)
    one = median(seconds["one classification"])
    return [
        {
            "": name,
            "ms": round(1000 * median(own), 1),
            "classifications": round(median(own) / one, 1),
        }
        for name, own in seconds.items()
    ]


if __name__ == "__main__":
    report.run("counting", {part.__name__: part for part in (things, yard, learning, speed)})
