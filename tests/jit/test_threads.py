import os
import subprocess
import sys

import numba

from warpsim.jit import threads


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
    environment = os.environ | {"NUMBA_NUM_THREADS": "2"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "1 2\n"
