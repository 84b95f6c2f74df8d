import ctypes
import sys

import pytest
import torch

from fogsieve.errors import InvalidError
from fogsieve.service import devices


@pytest.fixture
def old_card(monkeypatch):
    """A driver that loads and a card that is counted, with no kernel built for it."""
    loaded = []

    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nadvice on debugging")

    monkeypatch.setattr(ctypes, "CDLL", loaded.append)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", no_kernel)
    return loaded


def test_auto_falls_back_to_the_cpu_and_says_why(old_card, caplog):
    assert devices.choose("auto") == "cpu"
    assert "(CUDA error: no kernel image is available)" in caplog.text


def test_a_device_that_was_asked_for_must_work(old_card):
    with pytest.raises(InvalidError, match=r"cuda:0 .*no kernel image.*--device cpu"):
        devices.choose("cuda:0")


def test_a_device_that_works_is_used():
    assert devices.choose("cpu:0") == "cpu:0"


def test_windows_has_its_own_name_for_the_driver(old_card, monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    devices.choose("auto")
    assert old_card == ["nvcuda.dll"]
