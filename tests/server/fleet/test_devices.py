"""A machine's GPU and driver are played by files in a folder."""

import pytest
import torch

from wheeltap_server.fleet.jobs.devices import choose_device

CARD = {"sys/bus/pci/devices/0/vendor": "0x10de\n", "sys/bus/pci/devices/0/class": "0x030200\n"}
DRIVER = CARD | {"proc/driver/nvidia/version": ""}
NODES = DRIVER | {"dev/nvidiactl": "", "dev/nvidia-uvm": ""}


def too_old():
    raise RuntimeError("The NVIDIA driver on your system\n is too old")


@pytest.mark.parametrize(
    ("files", "cuda", "gpus", "cause"),
    [
        ({}, None, 0, None),
        (CARD | {"sys/bus/pci/devices/0/class": "0x060400\n"}, None, 0, None),  # a bridge
        (NODES, None, 0.25, "a build for CPUs"),
        (CARD, "13.0", 0, "driver is not loaded"),
        (DRIVER | {"dev/nvidiactl": ""}, "13.0", 0.25, "/dev/nvidia-uvm cannot be opened"),
        (NODES, "13.0", 0, "Ray counts no GPU"),
        (NODES, "13.0", 0.25, "your system is too old"),
    ],
)
def test_a_gpu_that_is_left_unused_is_explained(files, cuda, gpus, cause, tmp_path, monkeypatch):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "init", too_old)
    device, why = choose_device(gpus, tmp_path)
    assert device.type == "cpu"
    assert cause in why if cause else why is None
