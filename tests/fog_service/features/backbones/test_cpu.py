from types import SimpleNamespace

import pytest

from fog_service.features.backbones import cpu
from fog_service.features.backbones.cpu import choose_precision, openvino


@pytest.mark.parametrize(
    ("machine", "its_own", "asked", "chosen"),
    [
        ("x86_64", "bf16", "auto", "bf16"),
        ("x86_64", "bf16", "float32", "float32"),
        ("x86_64", "f32", "auto", "float32"),
        ("x86_64", "f32", "bf16", "bf16"),
        ("aarch64", "f16", "auto", "float32"),
        ("aarch64", "bf16", "auto", "float32"),
    ],
)
def test_the_precision_on_a_cpu_that_lists_bf16(monkeypatch, machine, its_own, asked, chosen):
    monkeypatch.setattr(cpu, "IS_X86", machine == "x86_64")
    facts = {
        "OPTIMIZATION_CAPABILITIES": ["FP32", "BF16"],
        "INFERENCE_PRECISION_HINT": getattr(openvino.Type, its_own),
    }
    core = SimpleNamespace(get_property=lambda _, name: facts[name])
    assert choose_precision(core, asked) == chosen
