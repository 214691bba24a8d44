"""Writes a sample of all that users store: `python -m tests.stored_samples tests/data/stored/all_vN.zip`.

Run it once for each new format version. tests/api/test_versions.py then holds every later release to it.
"""

import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import warpsim
from tests.hosts.gather import FAR, NEAR, gather, profiler_with
from warpsim.api import storage
from warpsim.api.trace_file import CODED
from warpsim.files import bundled

SHORT_TRACE = {"trace": {"max_instructions": 300}}
GEMMS = {
    "fused": {"gpu": "h100", "problem": "32x32x64", "types": "bf16", "epilogue.bias": "per_col"}
    | {"epilogue.activation": "gelu"},
    "split_k": {"gpu": "a100", "problem": "32x32x64", "kernel": {"split_k": 2, "split_k_mode": "parallel"}},
    "nvfp4": {"gpu": "b200", "problem": "32x32x64", "types": {"a": "e2m1", "c": "bf16"}, "scales": "nvfp4"},
}
UNTIMED_GEMMS = {
    "fp8": {"gpu": "h100", "problem": "16x16x256", "types": "e4m3", "scales": {"a": "1x128", "b": "128x128"}},
    "groups": {"gpu": "h100", "groups": [9, 0, 20], "problem": {"n": 16, "k": 16}},
    "sparse": {"gpu": "h100", "problem": "16x16x64", "sparsity": "2:4"},
    "weights": {"gpu": "h100", "problem": "16x32x128", "types": {"a": "bf16", "b": "s4"}}
    | {"quantization": {"group_size": 128}},
}
COLLIDING = """
.version 8.0
.target sm_80
.address_size 64
.extern .shared .align 4 .b8 more[];
.visible .entry colliding(.param .u64 y) {
    .reg .b32 %t, %at, %v;  .reg .b64 %y;
    .shared .align 4 .b8 tile[4096];
    mov.u32 %t, %tid.x;
    mov.u32 %at, tile;
    mad.lo.u32 %at, %t, 128, %at;
    st.shared.u32 [%at], %t;
    bar.sync 0;
    ld.shared.u32 %v, [%at];
    ld.param.u64 %y, [y];
    mad.wide.u32 %y, %t, 4, %y;
    st.global.u32 [%y], %v;
    ret;
}
"""


def write_results():
    """Without their pages and pictures, which nothing reads back."""
    for name, scenario in GEMMS.items():
        storage.save(warpsim.run(scenario | SHORT_TRACE), Path(name))
    for name, scenario in UNTIMED_GEMMS.items():
        storage.save(warpsim.run(scenario, timing=None), Path(name))
    launched = warpsim.launch(COLLIDING, 1, 32, [np.zeros(32, np.uint32)], shared_bytes=256, registers=16)
    storage.save(launched, Path("ptx"))
    warpsim.run({"gpu": "a100", "problem": "4096x4096x4096"} | SHORT_TRACE, values=None, timing="fast").export(
        "fast.npz"
    )


def write_profile():
    profiler = profiler_with()
    for index in NEAR, FAR, NEAR:
        gather(profiler, index)
    for path in profiler.profile.save("profile"):
        if path.suffix not in (".json", ".npz"):
            path.unlink()


def write_inputs():
    """A tuned scenario, a whole model with one figure edited, and the names that a trace may use."""
    tune = "tune --gpu h100 --m 64 --n 64 --k 64 --effort 0.05 --jobs 1 --out tuned.yaml"
    subprocess.run([sys.executable, "-m", "warpsim", *tune.split()], check=True, capture_output=True)
    storage.save(warpsim.run("tuned.yaml", timing=None), Path("tuned"))
    model = (bundled("models") / "h100.yaml").read_text(encoding="utf-8")
    Path("model.yaml").write_text(model.replace("wake_cycles: {value: 62", "wake_cycles: {value: 70"), encoding="utf-8")
    names = [f"{key} {member.name}" for key, kind in CODED.items() for member in kind]
    Path("names.txt").write_text("\n".join(name for name in names if " TRACE_" not in name), encoding="utf-8")


def write_sweep():
    over = {"kernel.stages": [3, 40], "trace.sms": [[0, 3]]}
    warpsim.sweep({"gpu": "a100", "problem": "64x64x64"}, over, values="matrix", out="sweep.csv", jobs=1)


if __name__ == "__main__":
    archive = Path(sys.argv[1]).absolute()
    with TemporaryDirectory() as folder, chdir(folder):
        for write in write_results, write_profile, write_inputs, write_sweep:
            write()
        shutil.make_archive(str(archive.with_suffix("")), "zip")
