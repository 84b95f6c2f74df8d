"""One thread for NumPy and SciPy: their matrices here are small, and idle threads slow torch's."""

from functools import partial

import scipy.linalg  # noqa: F401 (the controller knows only the libraries that are loaded)
from threadpoolctl import ThreadpoolController

one_numpy_thread = partial(ThreadpoolController().limit, limits=1, user_api="blas")
