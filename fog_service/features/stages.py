"""The middle stages of the default CNN, cut from its export, for pictures of any size."""

from queue import SimpleQueue

import numpy as np

from fog_service.features.backbones import cpu
from fog_service.features.backbones.cache import Export
from fog_service.features.backbones.cpu import openvino  # type: ignore[attr-defined]
from fog_service.finding.maps import Maps
from fog_service.pictures import Pixels

# Each stage ends with the last value of its shape: channels, and the side for 224 pixels.
EARLY, MIDDLE, LATE = (24, 56), (40, 28), (112, 14)
MEAN, SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of the colours that it was trained on


class CpuStages:
    """Any thread may call it."""

    def __init__(self, export: Export, threads: int) -> None:
        core = openvino.Core()
        options = cpu.options(cpu.choose_precision(core, "auto"), threads)
        compiled = core.compile_model(_cut(core.read_model(export.onnx)), "CPU", options)
        self._idle = SimpleQueue[openvino.InferRequest]()
        for _ in range(threads):
            self._idle.put(compiled.create_infer_request())

    def __call__(self, pixels: Pixels) -> Maps:
        request = self._idle.get()
        try:
            return Maps(*(each[0] for each in request.infer(pixels[None]).to_tuple()))
        finally:
            self._idle.put(request)


def _cut(whole: openvino.Model) -> openvino.Model:
    ops = openvino.opset13
    whole.reshape([1, 224, 224, 3])
    steps = whole.get_ordered_ops()
    last_of_shape = {tuple(step.output(0).shape): step for step in steps}
    early, middle, late = (last_of_shape[1, n, side, side] for n, side in (EARLY, MIDDLE, LATE))

    pixels = ops.parameter([1, -1, -1, 3], np.uint8)
    mean, spread = (255 * np.array(each, np.float32).reshape(1, 3, 1, 1) for each in (MEAN, SPREAD))
    planes = ops.transpose(ops.convert(pixels, np.float32), np.array([0, 3, 1, 2]))
    first = next(step for step in steps if step.get_type_name() == "Convolution")
    first.input(0).replace_source_output(ops.divide(ops.subtract(planes, mean), spread).output(0))

    halved = ops.avg_pool(early, [2, 2], [0, 0], [0, 0], [2, 2], exclude_pad=True)
    fine = ops.concat([halved, middle], axis=1)
    outputs = [ops.transpose(each, np.array([0, 2, 3, 1])) for each in (fine, late)]
    model = openvino.Model(outputs, [pixels])
    model.validate_nodes_and_infer_types()
    return model
