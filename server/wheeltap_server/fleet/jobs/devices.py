"""Where a job trains, and why that is the CPU on a machine that has a GPU."""

import os
from pathlib import Path

import torch

_NVIDIA = "0x10de"
_DISPLAY_CLASS = "0x03"  # of PCI devices; compute cards are in it too


def choose_device(gpus: float, root: Path = Path("/")) -> tuple[torch.device, str | None]:
    """`gpus` is the share that Ray granted."""
    if gpus and torch.cuda.is_available():
        return torch.device("cuda"), None
    if not (gpus or _has_card(root)):
        return torch.device("cpu"), None
    return torch.device("cpu"), f"training uses the CPU and not the GPU, as {_obstacle(gpus, root)}"


def _has_card(root: Path) -> bool:
    return any(
        (device / "vendor").read_text().startswith(_NVIDIA)
        and (device / "class").read_text().startswith(_DISPLAY_CLASS)
        for device in root.glob("sys/bus/pci/devices/*")
    )


def _obstacle(gpus: float, root: Path) -> str:
    if not torch.version.cuda:
        return f"torch {torch.__version__} is a build for CPUs: install one with CUDA"
    if not (root / "proc/driver/nvidia").exists():
        return "NVIDIA's driver is not loaded: install it, and restart the server"
    for node in ("dev/nvidiactl", "dev/nvidia-uvm"):
        try:
            os.close(os.open(root / node, os.O_RDWR))
        except OSError as error:
            return (
                f"/{node} cannot be opened ({error.strerror}): install wheeltap-gpu.service or "
                "give the container the GPU, and restart the server"
            )
    if not gpus:
        return "Ray counts no GPU: check CUDA_VISIBLE_DEVICES, and restart the server or Ray's node"
    try:
        torch.cuda.init()  # type: ignore[no-untyped-call]
    except RuntimeError as error:
        return f"CUDA does not start: {' '.join(str(error).split())}"
    return "CUDA finds no device: check the driver with nvidia-smi"
