"""The process that writes a backbone's ONNX graph and description into a folder."""

import json
import sys
from dataclasses import asdict
from pathlib import Path

import torch

from fog_service.features.backbones import cache
from fog_service.features.backbones.network import Network
from fogsieve.errors import FogsieveError


def write(backbone: str, folder: Path) -> None:
    network = Network(backbone)
    pixels = torch.zeros(2, network.side, network.side, 3, dtype=torch.uint8)
    description = asdict(network.space()) | {"side": network.side}
    del description["backbone"]  # the same weights may go by other names
    torch.onnx.export(
        network,
        (pixels,),
        folder / cache.GRAPH,
        input_names=["pixels"],
        output_names=["features"],
        dynamic_shapes=({0: "n"},),
        external_data=False,
        verbose=False,
    )
    (folder / cache.DESCRIPTION).write_text(json.dumps(description))


if __name__ == "__main__":
    try:
        write(sys.argv[1], Path(sys.argv[2]))
    except FogsieveError as error:
        Path(sys.argv[2], cache.FAILURE).write_text(json.dumps([type(error).__name__, str(error)]))
