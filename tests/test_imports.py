"""What imports what. lint-imports holds the packages to their layers."""

import subprocess
import sys
from graphlib import TopologicalSorter

import grimp

import warpsim


def test_no_files_import_each_other():
    """The package's own `__init__` imports its public names only when they are used."""
    graph = grimp.build_graph("warpsim", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules - {"warpsim"}}
    assert imports
    TopologicalSorter(imports).prepare()  # raises CycleError, with the cycle


def test_timing_a_gemm_imports_nothing_that_only_values_or_pictures_need():
    code = (
        "import sys, warpsim; warpsim.run({'gpu': 'h100', 'problem': '64x64x64'}, values=None).to_dict();"
        "print(*sys.modules)"
    )
    warpsim.run({"gpu": "h100", "problem": "64x64x64"}, values=None)  # compiling imports much more
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "warpsim.engine" in loaded
    assert not {"warpsim.execute", "warpsim.ptx", "matplotlib", "ml_dtypes", "pandas"} & set(loaded)
