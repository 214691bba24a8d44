"""`warpsim profile` as a process: its streams, its status, and what it keeps when the program doesn't end well."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import warpsim
from warpsim.hosts.options import Options
from warpsim.hosts.programs import profile_program

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends signals")
START = """
import os, subprocess, sys, time
from tests.hosts.gather import FAR, NEAR, gather
from warpsim.hosts.profiler import Profiler
profiler = Profiler.from_environment()
print(gather(profiler, FAR)[-1], flush=True)
"""
ORPHAN = "print(subprocess.check_output('sleep 600 >/dev/null 2>&1 & echo $!', shell=True, text=True), flush=True)\n"


def started(folder, ending, *options, start=START):
    command = [sys.executable, "-m", "warpsim", "profile", "--json", "all.json", *options, "--"]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*command, sys.executable, "-c", start + ending], cwd=folder, env=environment, **pipes)


def launches(folder):
    return json.loads((folder / "all.json").read_text())["launches"]


def is_running(pid):
    return psutil.pid_exists(pid) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE


def test_the_output_and_the_status_are_the_programs_own(tmp_path):
    process = started(tmp_path, "gather(profiler, NEAR, name='near'); profiler.close(); sys.exit(7)", "-k", "a")
    out, err = process.communicate()

    assert (process.returncode, out) == (7, "4064\n")
    assert "2 launches of 2 kernels" in err
    assert "Bound by" in err.partition("\nnear\n")[2]
    assert [(launch["kernel"], launch["cycles"] > 0) for launch in launches(tmp_path)] == [("gather", 1), ("near", 1)]
    assert warpsim.load(tmp_path / "all.json").kernels["bound"].notna().all()


def test_a_fault_gives_status_2_even_if_the_program_goes_on(tmp_path):
    process = started(tmp_path, "try: gather(profiler, FAR + 32)\nexcept Exception: pass", "--timing", "none")
    assert "error: gather, launch 1 of the program: out-of-range access" in process.communicate()[1]
    assert process.returncode == 2


def test_a_race_in_the_only_launch_is_reported_in_the_commands_terms(tmp_path):
    script = """from tests.ptx.kernels import kernel
from tests.hosts.gather import Geometry, Profiler, load_module
profiler = Profiler.from_environment()
module = load_module(kernel("st.shared.u32 [tile], %r0;"), profiler.gpu)
racing = module.kernel(None, Geometry((32, 1, 1)), (1, 1, 1), 16)
profiler.launch(racing, racing.fit((1, 1, 1)), bytes(16))"""
    err = started(tmp_path, script, "--timing", "none", start="").communicate()[1]
    assert "a fault came before any launch was profiled" in err
    assert err.count("""harmless, --set 'accept_races=["example.cu:7"]' goes on""") == 2  # in the traceback too


def test_a_crash_keeps_the_launches_and_leaves_no_process(tmp_path):
    process = started(tmp_path, ORPHAN + "os.kill(os.getpid(), 9)", "--out", "kept")
    out, err = process.communicate()

    assert process.returncode == 128 + 9
    assert "ended by signal 9 (Killed" in err
    assert warpsim.load(tmp_path / "kept")[0].cycles == launches(tmp_path)[0]["cycles"]
    assert not is_running(int(out.split()[1]))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_keeps_the_launches_and_leaves_no_process(tmp_path, stop):
    process = started(tmp_path, f"import signal; signal.signal(15, signal.SIG_IGN)\n{ORPHAN}time.sleep(600)")
    orphan = int([process.stdout.readline() for _ in range(2)][1])
    (program,) = psutil.Process(process.pid).children()
    process.send_signal(stop)

    assert "The program was interrupted" in process.communicate()[1]
    assert (process.returncode, len(launches(tmp_path))) == (130, 1)
    assert not is_running(orphan)
    assert not is_running(program.pid)


def test_a_file_in_the_way_is_refused_before_the_program_runs(tmp_path):
    (tmp_path / "all.json").write_text("mine")
    out, err = started(tmp_path, "").communicate()
    assert (out, (tmp_path / "all.json").read_text()) == ("", "mine")
    assert "is there already" in err


def test_an_option_that_may_be_the_programs_is_not_taken(tmp_path):
    command = [sys.executable, "-m", "warpsim", "profile", "echo", "--out", tmp_path / "kept"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert (done.returncode, done.stdout, list(tmp_path.iterdir())) == (2, "", [])
    assert "may be its own or warpsim's" in done.stderr


def test_a_script_runs_by_its_name_and_other_files_are_told_apart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my train.py").write_text("import sys; sys.exit(int(sys.argv[1]))")
    Path("main.cpp").touch()
    Path("built").touch(0o755)

    assert profile_program(["my train.py", "7"], Options()).status == 7
    for name, words in ("main.cpp", "not an executable"), ("built", r"write \./built"), ("absent.py", "No such file"):
        with pytest.raises(warpsim.WarpsimError, match=words):
            profile_program([name], Options())
