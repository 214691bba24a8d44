import os
import subprocess
import sys

import numba

from warpsim.jit import threads


def printed_on_two_threads(script):
    environment = os.environ | {"NUMBA_NUM_THREADS": "2"}
    return subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)


def test_a_pools_threads_start_no_more(monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 3)
    with threads.pool() as pool:
        assert (threads.count(), pool.submit(threads.count).result()) == (3, 1)


def test_work_is_still_done_while_python_exits():
    """That is when a profiled script's verdicts are made."""
    script = """if True:
        import atexit
        from warpsim.jit import threads

        @atexit.register
        def last():
            with threads.pool() as pool:
                print(*pool.map(abs, [-1, -2]))"""
    assert printed_on_two_threads(script) == "1 2\n"


def test_a_pool_outlasts_the_main_thread():
    script = """if True:
        import threading
        from warpsim.jit import threads

        def work():
            with threads.pool() as pool:
                print(pool.submit(abs, -1).result())
                has_started.set()
                threading.main_thread().join()
                print(pool.submit(abs, -2).result())

        has_started = threading.Event()
        threading.Thread(target=work).start()
        has_started.wait()"""
    assert printed_on_two_threads(script) == "1\n2\n"


def test_the_default_keeps_within_a_quota(monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_DEFAULT_NUM_THREADS", 64)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 64)
    monkeypatch.setattr(threads, "_usable_cores", threads._usable_cores.__wrapped__)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    assert threads.count() == 1
