"""The bundled GPU models, and users' own."""

import re
from pathlib import Path

import pytest

import warpsim
from warpsim.documents import Document
from warpsim.files import bundled
from warpsim.hardware.catalogue import gpu_names, load_gpu
from warpsim.hardware.model import SCHEDULERS
from warpsim.hardware.tensor_cores import has, summation, tensor_pipe
from warpsim.isa.catalogue import FAMILIES, atoms_of

SMALL = {"m": 256, "n": 256, "k": 256}


def leaves(data, prefix=""):
    for key, value in data.items():
        if isinstance(value, dict) and "value" not in value:
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


@pytest.mark.parametrize("name", gpu_names())
def test_each_number_has_a_source_and_is_not_its_bases(name):
    written = Document.read(bundled("models") / f"{name}.yaml").data
    inherited = dict(leaves(load_gpu(written["base"]).model_dump())) if "base" in written else {}
    assert written["name"] == name
    assert written["timing_basis"]
    for key, item in leaves(written):
        if "." in key and item is not None:
            assert item["source"], key
            assert item["value"] != inherited.get(key), f"{key} repeats its base"


@pytest.mark.parametrize("name", gpu_names())
def test_every_instruction_of_its_generation_rounds_and_takes_time(name):
    gpu = load_gpu(name)
    for atom in (atom for op in FAMILIES for atom in atoms_of(op) if atom.shape.n <= 32):
        is_specific = atom.op == "wgmma" or atom.kind
        expected = gpu.compute_capability == atom.since if is_specific else gpu.compute_capability >= atom.since
        assert has(gpu, atom) == expected, atom
        if has(gpu, atom):
            assert atom.shape.k % summation(gpu, atom).products == 0
            assert tensor_pipe(gpu, atom).interval_cycles > 0


@pytest.mark.parametrize(
    ("name", "instruction", "mhz", "datasheet_tera_ops"),
    [
        ("gtx1080ti", "fma.rn.f32", 1582, 11.3),
        ("v100", "mma.m8n8k4.f32.f16.f16.f32", 1530, 125),
        ("v100", "wmma.m16n16k16.f32.f32", 1530, 125),
        ("t4", "mma.m8n8k16.s32.s8.s8.s32", 1590, 130),
        ("rtx2080ti", "mma.m16n8k8.f32.f16.f16.f32", 1545, 53.8),
        ("a100", "mma.m16n8k16.f32.f16.f16.f32", 1410, 312),
        ("a100", "mma.m8n8k4.f64.f64.f64.f64", 1410, 19.5),
        ("a10", "mma.m16n8k16.f32.bf16.bf16.f32", 1695, 125),
        ("a6000", "mma.m16n8k16.f32.f16.f16.f32", 1800, 154.8),
        ("a6000", "fma.rn.f32", 1800, 38.7),
        ("rtx3090", "mma.m16n8k8.f32.tf32.tf32.f32", 1695, 35.6),
        ("rtx4090", "mma.m16n8k32.f32.e4m3.e4m3.f32", 2520, 330),
        ("l4", "mma.m16n8k16.f32.f16.f16.f32", 2040, 121),
        ("h100", "wgmma.m64n256k16.f32.f16.f16", 1830, 989),
        ("rtx5090", "mma.m16n8k16.f32.bf16.bf16.f32", 2407, 209.5),
        ("rtx5090", "mma.kind::f8f6f4.m16n8k32.f32.e4m3.e2m1.f32", 2407, 419),
        ("rtx5090", "mma.kind::mxf4.m16n8k64.f32.e2m1.e2m1.f32.ue8m0", 2407, 1676),
    ],
)
def test_peak_rate_is_the_datasheets(name, instruction, mhz, datasheet_tera_ops):
    gpu, atom = load_gpu(name), warpsim.atom(instruction)
    macs_per_cycle = SCHEDULERS * atom.shape.mnk * 32 / atom.threads / tensor_pipe(gpu, atom).interval_cycles
    assert 2 * macs_per_cycle * gpu.sm.count * mhz / 1e6 == pytest.approx(datasheet_tera_ops, rel=0.01)


def test_a_users_gpu_is_one_file(tmp_path):
    (tmp_path / "slim.yaml").write_text(
        "base: a100\n"
        "sm: {count: 1}\n"
        "tensor:\n"
        "  mma:\n"
        "    f16: {macs_per_cycle: {value: 64, source: my thesis}, sum: {fraction_bits: 10}}\n"
    )
    (tmp_path / "run.yaml").write_text(f"gpu: slim.yaml\nproblem: {SMALL}\n")
    slim, a100 = warpsim.run(tmp_path / "run.yaml"), warpsim.run({"gpu": "a100", "problem": SMALL})
    assert 1 <= slim.cycles / (256**3 / 64) < 1.2
    assert (slim.output != a100.output).any()
    assert (slim.gpu.name, slim.gpu.sources["tensor.mma.f16.macs_per_cycle"]) == ("slim", "my thesis")
    assert slim.gpu.sources["sm.registers"].startswith("as h100: ")
    assert slim.gpu.timing_basis.startswith("That of a100, with changes to sm.count, tensor.mma.f16.macs_per_cycle")


def test_sustained_figures_follow_the_headline_ones_unless_given():
    h100 = load_gpu("h100")
    changed = load_gpu(
        {"base": "h100", "dram": {"peak_gb_per_s": 1676}, "clock": {"boost_mhz": 990, "tensor_mhz": 900}}
    )
    assert changed.dram.sustained_gb_per_s == h100.dram.sustained_gb_per_s / 2
    assert changed.sources["dram.sustained_gb_per_s"] == "scaled from h100 by peak_gb_per_s"
    assert changed.clock.tensor_mhz == 900


def test_a_model_can_lose_a_datapath():
    with pytest.raises(warpsim.WarpsimError, match="h100 has no"):
        warpsim.atom("SM80_8x8x4_F64F64F64F64_TN", gpu={"base": "h100", "tensor": {"mma": {"f64": None}}})


@pytest.mark.parametrize("capability", [80, 89, 100, 120])
def test_only_sm_90_runs_wgmma_whatever_datapaths_a_model_has(capability):
    scenario = {"gpu": {"base": "h100", "compute_capability": capability}, "problem": SMALL}
    assert warpsim.run(scenario, values=None, timing=None).scenario.kernel.op == "mma"
    with pytest.raises(warpsim.WarpsimError, match=f"has no wgmma .* on sm_{capability}"):
        warpsim.run(scenario | {"kernel": {"op": "wgmma"}}, values=None, timing=None)


@pytest.mark.parametrize(
    ("types", "op", "unused"),
    [
        ("bf16", "wgmma", r"tensor\.(mma|wgmma\.(?!bf16))|clock\.mma|pipes\.(fp64|xu)"),
        ("e4m3", "wgmma", r"tensor\.(mma|wgmma\.(?!fp8))|clock\.mma|pipes\.(fp64|xu)"),
        ("s8", "mma", r"tensor\.(wgmma|mma\.(?!s8))|(tma|wgmma|mbarrier|cluster)\.(?!lone_sms)|pipes\.(fp16|fp64|xu)"),
        ("f32", "simt", r"tensor|clock\.(tensor|mma)|(tma|wgmma|mbarrier|cluster)\.(?!lone_sms)|pipes\.(fp16|fp64|xu)"),
    ],
)
@pytest.mark.parametrize("timing", ["fast", "detailed"])
def test_no_figure_of_an_unused_unit_moves_the_time(types, op, unused, timing):
    scenario = {"gpu": "h100", "problem": (1536, 1536, 128), "types": types, "kernel": {"op": op}}
    figures = leaves(load_gpu("h100").model_dump(exclude={"sources"}, exclude_none=True))
    halved = {
        f"gpu.{key}": value // 2 if isinstance(value, int) else value / 2
        for key, value in figures
        if re.match(unused, key) and ".sum." not in key and value != 1
    }
    before, after = (warpsim.run(keys, values=None, timing=timing) for keys in (scenario, scenario | halved))
    assert after.gpu.pipes.xu != before.gpu.pipes.xu
    assert after.seconds == before.seconds


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("base: h100\nsm:\n  cuont: 3\n", r"mine.yaml:3: sm.cuont: unknown key; did you mean count"),
        ("base: h100\ndram: {sustained_gb_per_s: 9000}\n", "sustained_gb_per_s"),
        ("base: h100\nsm: {shared_bytes: 1000000}\n", "l1_and_shared_bytes"),
        ("base: h100\nlsu: {buffer_cycles: 1000}\n", r"lsu.buffer_cycles: .*\b100\b"),
        ("base: mine.yaml\n", "in a circle"),
        ("clock: {boost_mhz: 1000}\n", "base: h100"),
    ],
)
def test_mistakes_in_a_model_are_explained(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(warpsim.WarpsimError, match=message):
        load_gpu(tmp_path / "mine.yaml")


def test_names_are_taken_as_the_driver_prints_them():
    names = "NVIDIA GeForce RTX 4090", "Tesla V100-SXM2-16GB", "NVIDIA A10", "NVIDIA H100 80GB HBM3"
    assert [load_gpu(name).name for name in names] == ["rtx4090", "v100", "a10", "h100"]


@pytest.mark.parametrize("name", ["NVIDIA A100-SXM4-80GB", "H100 PCIe", "RTX 3090 Ti", "RTX A6000 Ada", "L40S"])
def test_another_board_does_not_pass_for_ours(name):
    with pytest.raises(warpsim.WarpsimError, match="there is no model"):
        load_gpu(name)


@pytest.mark.parametrize(
    ("instruction", "interval", "latency"),
    [
        ("mma.m16n8k16.f32.f16.f16.f32", 6, 24),
        ("mma.m16n8k8.f32.f16.f16.f32", 4, 17),
        ("mma.m16n8k8.f32.tf32.tf32.f32", 6, 24),
        ("mma.m8n8k16.s32.s8.s8.s32", 4, 14),
        ("mma.m8n8k4.f64.f64.f64.f64", 16, 26),
        ("wmma.m16n16k16.f32.f32", 12, 24),
        ("dp4a.s32.s32", 2, 4),
    ],
)
def test_instructions_take_what_they_took_on_an_h100(instruction, interval, latency):
    pipe = tensor_pipe(load_gpu("h100"), warpsim.atom(instruction))
    assert (pipe.interval_cycles, pipe.latency_cycles) == (interval, pytest.approx(latency, rel=0.08))


def test_the_manual_names_every_key():
    manual = (Path(__file__).parents[2] / "docs/internals/model-keys.md").read_text(encoding="utf-8")
    keys = {key.rpartition(".")[2] for key, _ in leaves(load_gpu("h100").model_dump(exclude={"sources"}))}
    assert {key for key in keys if f"{key}`" not in manual} == set()
