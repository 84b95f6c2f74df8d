import os

import pytest


def require(found, what):
    """Skip the test on a machine that lacks something; in CI, fail."""
    if not found:
        assert not os.environ.get("CI"), f"CI must provide {what}"
        pytest.skip(f"needs {what}")
    return found
