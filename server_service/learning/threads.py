"""Holding NumPy to one thread: its matrices here are small, and idle threads slow torch's."""

from functools import partial

import numpy  # noqa: F401 (the controller knows only the libraries that are loaded)
from threadpoolctl import ThreadpoolController

one_numpy_thread = partial(ThreadpoolController().limit, limits=1, user_api="blas")
