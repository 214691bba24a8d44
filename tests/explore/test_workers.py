"""Sweeps on real processes, which these tests start and kill."""

import json
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import pandas as pd
import pytest

import warpsim
from warpsim.api.sweep_file import read_sweep
from warpsim.explore.jobs import Job, Measurement, run_job
from warpsim.explore.journal import Journal
from warpsim.explore.workers import threads_each
from warpsim.jit import threads

SCENARIO = {
    "gpu": "a100",
    "problem": {"m": 256, "n": 256, "k": 1024},
    "sweep": {"kernel.stages": [3, 32], "m": "64:1280:64"},
}
PATIENCE_SECONDS = 600


@pytest.fixture(scope="module")
def local():
    return warpsim.sweep(SCENARIO, jobs=1)


@pytest.fixture
def start():
    """Starts a module of Python's, and kills it when the test ends."""
    with ExitStack() as stack:

        def start(*arguments, **options):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-m", *map(str, arguments)], **options))
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def command(tmp_path):
    (tmp_path / "sweep.yaml").write_text(json.dumps(SCENARIO))
    return ["warpsim", "sweep", tmp_path / "sweep.yaml", "--out", tmp_path / "rows.csv"]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def row_count(path):
    return len(read_sweep(path)) if path.exists() else 0


def test_a_worker_that_sees_other_files_refuses():
    with pytest.raises(warpsim.WarpsimError, match="another version"):
        run_job(Job(warpsim.Scenario(gpu="a100"), Measurement()), "0123")


@pytest.mark.slow
@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL])
def test_the_command_resumes_on_all_cores(start, command, local, blow):
    first = start(*command, stdout=subprocess.PIPE)
    wait_until(lambda: row_count(command[-1]) >= 3)
    first.send_signal(blow)
    first.communicate(timeout=PATIENCE_SECONDS)  # the pipe stays open for as long as any worker lives
    assert first.returncode != 0
    done = read_sweep(command[-1])["cycles"].count()
    second = start(*command, stderr=subprocess.PIPE, text=True)
    assert f"Resuming: {done} of 40" in second.communicate(timeout=PATIENCE_SECONDS)[1]
    assert done < 40
    pd.testing.assert_frame_equal(read_sweep(command[-1]), local)


@contextmanager
def cluster_in_this_process():
    distributed = pytest.importorskip("distributed")
    loopback = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    cluster = distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **loopback)
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield cluster, client


def test_a_point_on_a_cluster_keeps_to_one_thread(monkeypatch):
    counts, result = [], Measurement.result

    def counting(measurement, scenario):
        counts.append(threads.count())
        return result(measurement, scenario)

    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 16)
    monkeypatch.setattr(Measurement, "result", counting)
    with cluster_in_this_process() as (_, client):
        warpsim.sweep(SCENARIO, {"m": [64, 128]}, timing=None, client=client)
    assert counts == [1, 1]
    assert threads.count() == 16


@pytest.mark.parametrize("closed", ["client", "cluster"])
@pytest.mark.parametrize("rows", [0, 2])
def test_a_cluster_that_closes_stops_the_sweep_with_its_rows_kept(tmp_path, monkeypatch, closed, rows):
    monkeypatch.setattr("warpsim.explore.workers.LEAST_CLUSTER_THREADS", 1)
    with cluster_in_this_process() as (cluster, client):
        close, append = {"client": client, "cluster": cluster}[closed].close, Journal.append

        def append_and_close(journal, row):
            append(journal, row)
            if row_count(journal.path) == rows:
                close()

        monkeypatch.setattr(Journal, "append", append_and_close)
        if not rows:
            close()
        with pytest.raises(warpsim.WarpsimError, match="Run again to resume"):
            warpsim.sweep(SCENARIO, timing=None, client=client, out=tmp_path / "rows.csv")
    assert row_count(tmp_path / "rows.csv") >= rows


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_local_rows(start, command, local, tmp_path):
    distributed = pytest.importorskip("distributed")
    place = tmp_path / "scheduler.json"
    loopback = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", place
    scheduler = start("dask", "scheduler", "--port", 0, *loopback)
    workers = {name: start("dask", "worker", "--name", name, "--nthreads", 1, "--no-nanny", *loopback) for name in "ab"}
    with distributed.Client(scheduler_file=str(place), timeout=PATIENCE_SECONDS) as client:
        client.wait_for_workers(2, timeout=PATIENCE_SECONDS)
        sweep = start(*command, "--scheduler", client.scheduler.address)
        wait_until(lambda: row_count(command[-1]) >= 3)
        busy = next(address for address, tasks in client.processing().items() if tasks)
        workers[client.scheduler_info()["workers"][busy]["name"]].kill()
        assert sweep.wait(PATIENCE_SECONDS) == 0
        pd.testing.assert_frame_equal(read_sweep(command[-1]), local)
        through_client = warpsim.sweep(SCENARIO, {"kernel.stages": [3], "m": [64, 128]}, client=client)
        assert list(through_client["cycles"]) == list(local["cycles"][:2])
        address = client.scheduler.address
    command[-1].unlink()
    sweep = start(*command, "--timing", "detailed", "--scheduler", address, stderr=subprocess.PIPE, text=True)
    wait_until(lambda: row_count(command[-1]) >= 1)
    scheduler.kill()
    message = sweep.communicate(timeout=PATIENCE_SECONDS)[1]
    assert "its scheduler stopped" in message
    assert "Traceback" not in message


@pytest.mark.parametrize(("limit", "count", "each"), [(16, 2, 8), (64, 3, 5), (4, 2, 2), (1, 2, 1)])
def test_workers_share_out_the_cores_within_the_limit_on_threads(monkeypatch, limit, count, each):
    monkeypatch.setattr("loky.cpu_count", lambda: 16)
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", limit)
    assert threads_each(count) == each
