"""Deletes the parts of the node image's libraries that a node never loads."""

import sysconfig
from importlib import import_module
from pathlib import Path

PACKAGES = Path(sysconfig.get_path("platlib"))
# imagecodecs' modules for COMPRESSIONS in fogsieve/imaging/sensor_files.py.
CODECS = ("deflate", "imcd", "jpeg8", "ljpeg", "lzma", "zlib", "zstd")
UNUSED = (
    # The image has no drivers for OpenVINO's GPU and NPU plugins, and reads no models but ONNX.
    "openvino/libs/cache.json",
    "openvino/libs/*_intel_[gn]pu_*",
    *(
        f"openvino/libs/*_{name}_*frontend*"
        for name in ("tensorflow", "paddle", "pytorch", "jax", "gguf")
    ),
)

for codec in CODECS:
    import_module(f"imagecodecs._{codec}")
loaded = Path("/proc/self/maps").read_text()
libraries = [*PACKAGES.glob("imagecodecs/*.so"), *PACKAGES.glob("imagecodecs.libs/*")]
unused = [library for library in libraries if library.name not in loaded]
for file in [*unused, *(file for pattern in UNUSED for file in PACKAGES.glob(pattern))]:
    file.unlink()
