import signal
from pathlib import Path

import pytest

REFERENCE = Path(__file__).resolve().parents[2] / "shared" / "reference"

#: These compile different kernels. They go first, so that two workers do not compile the same one.
FIRST = ["test_cart", "test_chaid", "test_chaid_design", "test_boosting"]


def pytest_collection_modifyitems(items):
    place = {name: i for i, name in enumerate(FIRST)}
    items.sort(key=lambda item: place.get(item.path.stem, len(FIRST)))


@pytest.fixture(scope="session", autouse=True)
def _hear_ctrl_c():
    """A process started in the background ignores SIGINT, and the tests of it would never end."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def reference():
    """The folder of other programs' output and public data, which is not ours to redistribute."""
    if not REFERENCE.is_dir():
        pytest.skip("../shared/reference is absent")
    return REFERENCE
