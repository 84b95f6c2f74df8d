"""The backbone and a head as one ONNX model, which repeats `Head.predict` step by step."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from fogsieve.head import PINNED, Head
from fogsieve.numerics import pins
from fogsieve.numerics.arrays import TINY
from fogsieve.numerics.pooling import rank_weights

OUTSIDE = 1e9  # stands for the squared distance to a pin that does not hold the image


def classifier_onnx(backbone_onnx: Path, head: Head) -> bytes:
    """`pixels` in; `probabilities`, `unknown` and `novelty` out.

    The metadata's "labels" name the columns.
    """
    model = onnx.load(backbone_onnx)
    _append(_Graph(model.graph), head)
    del model.graph.output[:]
    model.graph.output.extend(
        [
            helper.make_tensor_value_info(
                "probabilities", TensorProto.FLOAT, [None, len(head.classes)]
            ),
            helper.make_tensor_value_info("unknown", TensorProto.BOOL, [None]),
            helper.make_tensor_value_info("novelty", TensorProto.FLOAT, [None]),
        ]
    )
    facts = {
        "labels": json.dumps([known.name for known in head.classes]),
        "head": str(head.version),
        "feature_space": str(head.space),
    }
    helper.set_model_props(model, {p.key: p.value for p in model.metadata_props} | facts)
    data: bytes = model.SerializeToString()
    return data


class _Graph:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph = graph

    def __call__(self, op: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        """Add an operator and name its result. Inputs are names, lists of indices, or floats."""
        name = name or f"head/{len(self._graph.node)}"
        names = []
        for position, value in enumerate(inputs):
            if not isinstance(value, str):
                array = np.asarray(value, np.int64 if isinstance(value, list) else np.float32)
                value = f"{name}/{position}"
                self._graph.initializer.append(numpy_helper.from_array(array, value))
            names.append(value)
        outputs = [name, f"{name}/indices"] if op == "TopK" else [name]
        self._graph.node.append(helper.make_node(op, names, outputs, **attributes))
        return name


def _append(op: _Graph, head: Head) -> None:
    def unit(rows: str) -> str:
        return op("Div", rows, op("Max", op("ReduceL2", rows, [1]), TINY))

    def reduced(kind: str, values: str) -> str:
        return op(f"Reduce{kind}", values, [1], keepdims=0)

    tensors, cells, by = head.tensors, head.space.cells, head.calibration
    vectors = "features"
    if head.power:
        vectors = unit(op("Mul", op("Sign", vectors), op("Pow", op("Abs", vectors), head.power)))
    maps = op("Reshape", vectors, [0, cells, -1])
    units = average = reduced("Mean", maps)
    if head.pooling == "max":
        descending = op("TopK", op("Relu", maps), [cells], axis=1)
        units = op("MatMul", rank_weights(cells, head.survival)[::-1], descending)
    elif head.pooling == "stochastic":
        maps = op("Relu", maps)
        units = op("Div", reduced("SumSquare", maps), op("Max", reduced("Sum", maps), TINY))
    if "hidden_bias" in tensors:
        units = op("Gemm", units, tensors["hidden_weight"], tensors["hidden_bias"], transB=1)
        units = op("Relu", units)
    scores = op("Gemm", units, tensors["weight"], tensors["bias"], transB=1)
    shares = op("Softmax", op("Div", scores, by.temperature), axis=1)
    probabilities = shares
    if head.looks:
        probabilities = op("MatMul", shares, head.owners[:, None] == np.arange(len(head.classes)))

    best = op("ArgMax", scores, axis=1, keepdims=0)
    gaps = op("Sub", unit(average), op("Gather", tensors["prototypes"], best))
    excess = op("Sub", reduced("SumSquare", gaps), op("Gather", tensors["reach"], best))
    lead = op("Sub", reduced("Max", scores), reduced("Mean", scores))
    by_lead = op("Max", op("Sub", by.base, op("Mul", lead, by.lead)), by.least)
    novelty = op("Add", by_lead, op("Mul", excess, by.distance))

    if len(head.pins):
        channels = tensors["prototypes"].shape[1]
        tail = op("Slice", average, [-min(channels, pins.TAIL)], [channels], [1])
        points = op("MatMul", unit(tail), pins.projection(channels))
        centres, radii = head.pin_balls
        squares = op("Gemm", points, centres, np.square(centres).sum(1), alpha=-2.0, transB=1)
        squares = op("Add", squares, op("ReduceSumSquare", points, [1]))
        squares = op("Where", op("Greater", squares, radii**2), OUTSIDE, squares)
        pinned = op("Less", reduced("Min", squares), OUTSIDE)
        owners = op("Gather", head.pin_owners.tolist(), op("ArgMin", squares, axis=1, keepdims=0))
        pull = op("OneHot", owners, [len(head.classes)], np.array([0, PINNED]))
        pulled = op("Add", op("Mul", probabilities, 1 - PINNED), pull)
        probabilities = op("Where", op("Unsqueeze", pinned, [1]), pulled, probabilities)
        novelty = op("Where", pinned, op("Min", novelty, 0.0), novelty)
    op("Identity", probabilities, name="probabilities")
    op("Greater", op("Identity", novelty, name="novelty"), 1.0, name="unknown")
