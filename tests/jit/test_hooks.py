"""Releases of Numba that the hooks don't fit, imitated by breaking what the hooks rest on."""

import os
import subprocess
import sys

import pytest

from warpsim.jit.hooks import DISK_CACHE, HOOKS, LEAN_HELPERS, NO_REFERENCE_COUNTS, ONE_PASS, SCALAR_LOOPS, fits

MOVED = "import sys; sys.modules['warpsim.jit.pipelines'] = None"
NO_OPTION = """
from numba.core.options import TargetOptions
parse = TargetOptions.parse_as_flags.__func__
def refuse(cls, flags, options):
    if options.get("no_cfunc_wrapper") and options.get("_nrt") is False and "nogil" in options:
        raise KeyError("Unrecognized options")
    return parse(cls, flags, options)
TargetOptions.parse_as_flags = classmethod(refuse)
"""
NO_REBUILD = "from numba.core.compiler import CompileResult; del CompileResult._rebuild"
MISCOMPILES = """
from warpsim.jit.libraries import HelperLibrary
add = HelperLibrary.add_ir_module
def miscompile(self, module):
    add(self, module)
    self.text = self.text.replace(" mul ", " add ")
HelperLibrary.add_ir_module = miscompile
"""
HOLDS_ITS_ARRAYS = """
import sys
values = np.arange(5)
run(values)
references = sys.getrefcount(values)
assert [run(values) for _ in range(10)] == [30] * 10 and sys.getrefcount(values) == references
"""


def test_every_hook_fits_the_installed_numba():
    assert [hook for hook in HOOKS if not fits(hook)] == []


@pytest.mark.parametrize(
    ("change", "lost"),
    [
        pytest.param(MOVED, [LEAN_HELPERS, ONE_PASS, SCALAR_LOOPS], id="an import fails"),
        pytest.param(MISCOMPILES, [LEAN_HELPERS], id="a result is wrong"),
        pytest.param(NO_OPTION, [NO_REFERENCE_COUNTS, LEAN_HELPERS], id="references are counted"),
        pytest.param(NO_REBUILD, [DISK_CACHE], id="code cannot be loaded"),
        pytest.param(f"{NO_OPTION}\n{MOVED}\n{NO_REBUILD}", HOOKS, id="nothing fits"),
    ],
)
def test_a_hook_that_does_not_fit_is_left_out(toy, change, lost):
    value, said = toy.run(before=change, after=HOLDS_ITS_ARRAYS)
    assert value == 30
    assert [hook for hook in HOOKS if hook.loss in said] == list(lost)


def test_code_that_stock_numba_compiled_is_cached_too(toy):
    assert NO_REFERENCE_COUNTS.loss in toy.run(before=f"{NO_OPTION}\n{MOVED}")[1]
    assert toy.run(before=f"{NO_OPTION}\n{MOVED}") == (30, "")


@pytest.mark.slow
def test_the_simulator_gives_the_same_bits_and_cycles_on_stock_numba(tmp_path):
    def run(change, **environment):
        code = f"{change}\nfrom warpsim.__main__ import main\nmain()"
        command = [sys.executable, "-c", code, "run", "h100_f16_4096", "--json", "--set", "problem=256x256x256"]
        return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True)

    stock = run(f"{NO_OPTION}\n{MOVED}\n{NO_REBUILD}", NUMBA_CACHE_DIR=str(tmp_path))
    assert all(hook.loss in stock.stderr for hook in HOOKS)
    assert stock.stdout == run("").stdout
