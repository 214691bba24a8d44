import gc
import io
import os
import signal

import pytest
from hypothesis import HealthCheck, settings
from PIL import Image

os.environ.setdefault("MPLBACKEND", "agg")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, on the cores of pytest's other workers
gc.set_threshold(50_000)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A shell ignores SIGINT for a background job, and the tests of Ctrl-C and their subprocesses would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def blank_pictures(monkeypatch):
    """For tests of what a saved result holds. Drawing its pictures is nearly all of a save's time."""
    Image.new("1", (1, 1)).save(pixel := io.BytesIO(), "png")
    monkeypatch.setattr("warpsim.views.page.Picture.png", pixel.getvalue())


def pytest_collection_finish():
    """The libraries and the tests' cases last to the end, so the garbage collector need not search them."""
    gc.freeze()
