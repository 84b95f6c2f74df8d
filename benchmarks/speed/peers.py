"""LitServe with a worker a core, serving the node's CNN and a linear head on the node's route.

python -m benchmarks.speed.peers NAME PORT. Batch sizes are the fastest of 1, 4, 8 and 32.
"""

import io
import sys
from itertools import pairwise

import litserve
import numpy as np
from PIL import Image

from fog_service.features.backbones import default_cache, export
from fog_service.features.decoding import decode
from fogsieve.service.cores import cores

SIDE, CLASSES = 224, 10


def pillow(data: bytes, side: int) -> np.ndarray:
    image = Image.open(io.BytesIO(data)).convert("RGB")
    return np.asarray(image.resize((side, side), Image.Resampling.BICUBIC))


def onnx_runtime():
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(export("default", default_cache()).onnx, options)
    return lambda pixels: session.run(None, {"pixels": pixels})[0]


def torch_float32(tuned: bool = False):
    import torch

    from fog_service.features.backbones.network import Network

    torch.set_num_threads(1)
    network = Network("default")
    for block in list(network.modules()) if tuned else ():
        for (first, conv), (second, norm) in pairwise(list(block.named_children())):
            if isinstance(conv, torch.nn.Conv2d) and isinstance(norm, torch.nn.BatchNorm2d):
                setattr(block, first, torch.nn.utils.fuse_conv_bn_eval(conv, norm))
                setattr(block, second, norm.act)
    network.to(memory_format=torch.channels_last)

    @torch.inference_mode()
    @torch.autocast("cpu", torch.bfloat16, enabled=tuned)
    def run(pixels):
        return network(torch.from_numpy(pixels)).numpy()

    return run


def torch_tuned():
    return torch_float32(tuned=True)


# name: what makes the network, its batch size, the decoder
PEERS = {
    "torch": (torch_float32, 8, pillow),
    "ONNX Runtime": (onnx_runtime, 4, pillow),
    "torch, bf16, norms folded": (torch_tuned, 8, pillow),
    "ONNX Runtime, fogsieve's decoder": (onnx_runtime, 4, decode),
}


class Peer(litserve.LitAPI):
    def __init__(self, name: str) -> None:
        super().__init__(api_path="/v1/predict")
        self.name = name

    def setup(self, device) -> None:
        make, self.images_a_run, self.decode = PEERS[self.name]
        self.network = make()
        shape = export("default", default_cache()).space.dimensions, CLASSES
        self.head = np.random.default_rng(0).normal(0, 0.01, shape).astype(np.float32)

    def decode_request(self, request):
        return [upload.file.read() for upload in request.getlist("files")]

    def predict(self, files):
        vectors = []
        for start in range(0, len(files), self.images_a_run):
            frames = [self.decode(data, SIDE) for data in files[start : start + self.images_a_run]]
            vectors.append(self.network(np.stack(frames)))
        scores = np.exp(np.concatenate(vectors) @ self.head)
        return scores / scores.sum(axis=1, keepdims=True)

    def encode_response(self, output):
        best = zip(output.argmax(axis=1).tolist(), output.max(axis=1).tolist(), strict=True)
        return {"results": [{"label": label, "confidence": sure} for label, sure in best]}


if __name__ == "__main__":
    server = litserve.LitServer(
        Peer(sys.argv[1]), accelerator="cpu", workers_per_device=cores(), fast_queue=True
    )
    server.run(
        "127.0.0.1", sys.argv[2], num_api_servers=1, log_level="error", generate_client_file=False
    )
