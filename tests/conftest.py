import gc
import os
import signal

from hypothesis import HealthCheck, settings

os.environ.setdefault("MPLBACKEND", "agg")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, on the cores of pytest's other workers
gc.set_threshold(50_000)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A shell ignores SIGINT for a background job, and the tests of Ctrl-C and their subprocesses would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    """The libraries and the tests' cases last to the end, so the garbage collector need not search them."""
    gc.freeze()
