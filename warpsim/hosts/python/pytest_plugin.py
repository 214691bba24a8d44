"""`pytest --warpsim h100`. pytest loads this wherever warpsim is installed, so without the option it does nothing."""

import os

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("warpsim").addoption(
        "--warpsim", metavar="GPU", help="run Triton kernels on this simulated GPU, such as h100, and fail on a fault"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest.py may already ask whether there is a GPU."""
    _start(early_config, early_config.known_args_namespace.warpsim)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "warpsim(**options): keywords of warpsim.profile for this test's kernels")
    _start(config, config.option.warpsim)


def _start(config: pytest.Config, gpu: str | None) -> None:
    if gpu is not None and not config.pluginmanager.has_plugin("warpsim-gpu"):
        _share_the_cores()
        from warpsim.hosts.python.pytest_gpu import SimulatedTests

        config.pluginmanager.register(SimulatedTests(config, gpu), "warpsim-gpu")


def _share_the_cores() -> None:
    """Among pytest-xdist's workers. Numba and PyTorch read these variables when they are imported."""
    if workers := os.environ.get("PYTEST_XDIST_WORKER_COUNT"):
        import loky

        for name in "NUMBA_NUM_THREADS", "OMP_NUM_THREADS":
            os.environ.setdefault(name, str(max(1, loky.cpu_count() // int(workers))))


@pytest.fixture
def warpsim_profile(request: pytest.FixtureRequest) -> object:
    """The test's launches, timed, as `warpsim.profile` yields them. Without `--warpsim`, the test is skipped."""
    if not (plugin := request.config.pluginmanager.get_plugin("warpsim-gpu")):
        pytest.skip("it needs a simulated GPU, such as --warpsim h100")
    return plugin.timed_profile(request)
