import os
import signal

from hypothesis import HealthCheck, settings

os.environ.setdefault("MPLBACKEND", "agg")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A shell ignores SIGINT for a background job, and the tests of Ctrl-C and their subprocesses would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
