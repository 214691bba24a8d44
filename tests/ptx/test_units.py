"""TMA, tensor maps, distributed shared memory and printf, against an H100 and in their faults."""

from pathlib import Path

import numpy as np
import pytest

import warpsim
from tests.ptx.kernels import launch
from tests.recorded_units import CASES
from warpsim.isa.formats import FORMATS

RECORDED = dict(np.load(Path(__file__).parents[1] / "data/ptx/units_h100.npz"))
FAULTS = {
    "load at an odd column": "first coordinate, 1, is no multiple of 16 bytes",
    "load at an odd column outside": "first coordinate, 41,",
    "store at an odd column": "first coordinate, 2,",
    "store left of the tensor": "negative coordinate.*-4",
    "store above the tensor": "negative coordinate.*-1",
    "reduction above the tensor": "negative coordinate",
    "box off 128 bytes": "0x40 is not a multiple of 128",
    "too few coordinates": "wrong rank.*2 axes",
    "too many coordinates": "wrong rank.*2 axes",
    "im2col from left of its corner": "-3 is not between the corners",
    "im2col from past its corner": "4 is not between the corners",
    "im2col of a tiled map": "wrong mode",
    "tile of an im2col map": "wrong mode",
    "bulk copy off 16 bytes": "misaligned bulk copy: the address of byte",
} | {
    f"tensor {case}": "bad reduction" for case in ("min of f32", "add of u8", "add of s64", "inc of s32", "and of f32")
}
NEIGHBOUR = "mov.u32 %r2, %cluster_ctarank; xor.b32 %r2, %r2, 1; mapa.shared::cluster.u32 %r3, %r1, %r2;"
MEET = "barrier.cluster.arrive; barrier.cluster.wait;"
FIRST = "setp.ne.u32 %p0, %r0, 0; @%p0 ret;"
LOAD = """mbarrier.init.shared.b64 [tile+2048], 1; mbarrier.arrive.expect_tx.shared.b64 _, [tile+2048], 128;
    cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes [tile], [%rd0, {0}], [tile+2048];
    mbarrier.try_wait.parity.shared.b64 %p1, [tile+2048], 0;"""


def run(name, timing):
    case = CASES[name]
    x, y = case.arrays()
    typed = x.view(FORMATS[case.type].dtype)
    first = warpsim.TensorMap(typed[..., : case.columns], **case.map) if case.map else x
    result = warpsim.launch(case.ptx, case.blocks, 32, [first, y], registers=32, timing=timing)
    assert not timing or result.cycles > 0
    return x, y


@pytest.fixture(autouse=True)
def _without_ptxas(monkeypatch):
    monkeypatch.setattr("warpsim.ptx.resources.installed_ptxas", lambda _: [])


@pytest.mark.parametrize("name", [name for name in CASES if name not in FAULTS])
def test_a_kernel_changes_the_bits_that_it_did_on_an_h100(name, capsys):
    assert f"{name}/error" not in RECORDED
    for key, before, after in zip("xy", CASES[name].arrays(), run(name, "detailed"), strict=True):
        changed = before.reshape(-1).view(np.uint8) ^ after.reshape(-1).view(np.uint8)
        assert (changed == RECORDED.get(f"{name}/{key}", 0)).all()
    assert capsys.readouterr().out.encode() == RECORDED.get(f"{name}/printed", b"")


@pytest.mark.parametrize("name", FAULTS)
def test_what_stops_an_h100_is_a_fault_with_its_own_message(name):
    assert f"{name}/error" in RECORDED
    with pytest.raises(warpsim.WarpsimError, match=FAULTS[name]):
        run(name, None)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("st.shared.u32 [%r1], 1; ld.shared::cluster.u32 %r4, [%r3];" + MEET, "uninitialised|race"),
        (f"st.shared.u32 [%r1], 1; {MEET} st.shared::cluster.u32 [%r3], 2; ld.shared.u32 %r4, [%r1];{MEET}", "race"),
        (f"st.shared.u32 [%r1], 1; {MEET} ld.shared::cluster.u32 %r4, [%r3];", "block . of the cluster has exited"),
        ("mapa.shared::cluster.u32 %r3, %r1, 2; st.shared::cluster.u32 [%r3], 1;", "cluster has no block 2"),
        ("st.shared::cluster.u32 [%r3+4096], 1;", "out-of-range"),
        ("st.shared::cluster.u64 [%r3], 1;", "misaligned"),
    ],
)
def test_faults_in_another_blocks_shared_memory(body, cause):
    with pytest.raises(warpsim.WarpsimError, match=cause):
        launch(NEIGHBOUR + body, blocks=2, cluster=2)


@pytest.mark.parametrize("pushed", [True, False])
def test_a_flag_orders_another_blocks_shared_memory_only_with_its_fences(pushed):
    """Block 1 hands a word to block 0, through either's memory."""

    def run(release, acquire):
        y, (to, source) = np.zeros(1, np.uint32), ("%r3", "%r1") if pushed else ("%r1", "%r3")
        body = f"""{NEIGHBOUR} st.shared.v2.u32 [%r1], {{0, 0}}; {MEET} setp.eq.u32 %p0, %r2, 1; @%p0 bra POLL;
            st.shared::cluster.u32 [{to}], 42; st.{release}.cluster.shared::cluster.u32 [{to}+4], 1; bra END;
            POLL: ld.{acquire}.cluster.shared::cluster.u32 %r4, [{source}+4]; setp.eq.u32 %p1, %r4, 0; @%p1 bra POLL;
            ld.shared::cluster.u32 %r4, [{source}]; st.global.u32 [%rd1], %r4; END: {MEET}"""
        launch(body, y=y, threads=1, blocks=2, cluster=2, timing="detailed")
        return y[0]

    assert run("release", "acquire") == 42
    with pytest.raises(warpsim.WarpsimError, match="race"):
        run("relaxed", "relaxed")


def test_clusters_one_after_another_exchange_their_words_without_an_alarm():
    y = np.zeros((6, 64), np.uint32)
    trip = f"st.shared::cluster.u32 [%r3], %r4; {MEET} ld.shared.u32 %r4, [%r1]; add.u32 %r4, %r4, 10; {MEET}"
    body = f"""{NEIGHBOUR} mov.u32 %r4, %ctaid.x; mad.lo.u32 %r5, %r4, 64, %r0; {MEET} {trip * 3}
        mad.wide.u32 %rd2, %r5, 4, %rd1; st.global.u32 [%rd2], %r4;"""
    launch(body, y=y, threads=64, blocks=6, cluster=2, timing="detailed")
    assert (y.T == [31, 30, 33, 32, 35, 34]).all()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("box_dim.b32 [%rd0], 0, 0", "there is none at the address of byte 0 of argument 0"),
        ("box_dim.b32 [%rd0], 0, 260", "a side of its box is 260"),
        ("box_dim.b32 [%rd0], 0, 3", "a row of 12 bytes"),
        ("swizzle_mode.b32 [%rd0], 1", "a row of 128 bytes"),
        ("global_address.b64 [%rd0], 4100", "starts at address 0x1004, which is no multiple of 16"),
        ("global_address.b64 [%rd0], 0", "null"),
        ("interleave_layout.b32 [%rd0], 1", "not modelled"),
    ],
)
def test_a_map_that_the_kernel_spoils_is_a_fault(change, cause):
    with pytest.raises(warpsim.WarpsimError, match=cause):
        launch(
            f"{FIRST} tensormap.replace.tile.global.b1024.{change}; {LOAD}",
            warpsim.TensorMap(np.zeros(64, np.int32), [32]),
        )


@pytest.mark.parametrize("threads", [1, 32])
def test_each_block_builds_its_own_map_and_is_timed_by_it(threads):
    def sectors(box):
        fields = ["global_address.b64 [tile], %rd3", f"box_dim.b32 [tile], 0, {box}", "global_dim.b32 [tile], 0, 256"]
        body = "setp.eq.u32 %p0, %r0, 0;" + "".join(f"@%p0 st.shared.u64 [tile+{n}], 0;" for n in range(0, 128, 8))
        body += "mov.u32 %r2, %ctaid.x; mad.wide.u32 %rd3, %r2, 256, %rd1; mad.wide.u32 %rd0, %r2, 128, %rd0;"
        body += "".join(f"@%p0 tensormap.replace.tile.shared::cta.b1024.{field};" for field in fields)
        body += f"""tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned
            [%rd0], [tile], 128; fence.proxy.tensormap::generic.acquire.gpu [%rd0], 128; {FIRST}
            fence.proxy.async; {LOAD.replace("128;", f"{box};").replace("[tile],", "[tile+1024],")}
            ld.shared.u8 %r4, [tile+1025]; st.global.u8 [%rd3], %r4;"""
        y = np.repeat(np.arange(3, dtype=np.uint8), 256) + 5
        y[::256] = 0
        result = launch(body, y=y, threads=threads, blocks=3, timing="detailed")
        assert y[::256].tolist() == [5, 6, 7]
        return result.metrics["dram__bytes_read.sum"]

    assert sectors(256) > sectors(128)


def test_a_ragged_store_past_the_end_of_its_array_is_a_fault_and_within_it_a_note():
    body = f"""st.shared.u32 [%r1], 1; fence.proxy.async; bar.sync 0; {FIRST}
        cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%rd0, {{0}}], [tile];"""
    with pytest.raises(warpsim.WarpsimError, match="whole pieces of 16 bytes, so it writes 8 bytes past"):
        launch(body, warpsim.TensorMap(np.zeros(10, np.int32), [16]))
    whole = np.zeros(16, np.int32)
    assert "overwrites the 8 bytes after" in launch(body, warpsim.TensorMap(whole[:10], [16])).notes[-1]
    assert whole.tolist() == [1] * 12 + [0] * 4


def test_a_bulk_copys_size_is_a_multiple_of_16():
    with pytest.raises(warpsim.WarpsimError, match="its size, 24 bytes"):
        launch("cp.async.bulk.global.shared::cta.bulk_group [%rd0], [tile], 24;")
