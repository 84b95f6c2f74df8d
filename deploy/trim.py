"""Deletes the parts of the node image's libraries that a node never loads."""

import sysconfig
from pathlib import Path

import imagecodecs

PACKAGES = Path(sysconfig.get_path("platlib"))
# What tifffile calls for the COMPRESSIONS in fogsieve/imaging/sensor_files.py.
CODECS = ("deflate", "floatpred", "jpeg8", "ljpeg", "lzma", "lzw", "packbits", "zlib", "zstd")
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
    assert getattr(imagecodecs, codec.upper()).available, codec  # asking loads it
loaded = Path("/proc/self/maps").read_text()
libraries = [*PACKAGES.glob("imagecodecs/*.so"), *PACKAGES.glob("imagecodecs.libs/*")]
unused = [library for library in libraries if library.name not in loaded]
for file in [*unused, *(file for pattern in UNUSED for file in PACKAGES.glob(pattern))]:
    file.unlink()
