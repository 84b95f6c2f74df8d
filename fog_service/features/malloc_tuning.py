"""Keeps glibc from holding on to freed memory, which by default it does for every thread."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # from malloc.h


def limit_hoarding() -> None:
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_ARENA_MAX, 1)
        # Above a decoded frame and a batch of them, which would else be mapped anew each time.
        mallopt(_MMAP_THRESHOLD, 2 * 2**20)
        mallopt(_TRIM_THRESHOLD, 16 * 2**20)
