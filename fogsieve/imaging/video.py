"""Opens video in the same way with PyAV 18, the last for Python 3.11, and with later ones."""

from typing import Any, cast

import av

# Cameras and recorders write titles in any encoding. PyAV 18 fails on those unless told otherwise;
# later versions accept them, and refuse the option.
ANY_TITLE: dict[str, Any] = (
    {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
)


def open_video(source: Any, **options: Any) -> av.container.InputContainer:
    """`av.open`, for reading."""
    return cast(av.container.InputContainer, av.open(source, "r", **ANY_TITLE, **options))
