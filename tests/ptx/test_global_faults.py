"""Accesses that leave their arrays, races in global memory, and reads of what nothing wrote."""

import numpy as np
import pytest

import warpsim
from tests.ptx.kernels import FIRST_LINE, kernel, launch
from warpsim.hardware.catalogue import load_gpu
from warpsim.ptx.lowering.emitter import Geometry
from warpsim.runtime.device import Device
from warpsim.runtime.kernel import Call
from warpsim.runtime.module import load_module

OWN = "mad.wide.u32 %rd2, %r0, 4, %rd0; add.u32 %r2, %r0, 1;"
STORE = OWN + "st.global.u32 [%rd2], %r2;"
ROLES = "mov.u32 %r10, %ctaid.x; setp.eq.u32 %p6, %r10, 0; setp.eq.u32 %p7, %r0, 0;"


def message(send, receive):
    """All of block 0 writes x, and then all of block 1 reads it. y is the flag."""
    return f"{ROLES} {OWN} @!%p6 bra READ; st.global.u32 [%rd2], %r2; {send} ret; READ: {receive} ld.u32 %r9, [%rd2];"


def wait(load="ld.acquire.gpu", then="bar.sync 0;"):
    return f"@!%p7 bra PAST; POLL: {load}.u32 %r3, [%rd1]; setp.eq.u32 %p0, %r3, 0; @%p0 bra POLL; PAST: {then}"


RELEASE = "bar.sync 0; @%p7 st.release.gpu.u32 [%rd1], 1;"


@pytest.mark.parametrize("mode", [{}, {"values": None, "timing": "detailed"}])
def test_an_access_that_lands_in_another_array_is_out_of_range(mode):
    with pytest.raises(warpsim.WarpsimError, match=r"byte 8192 of argument 0, which has 4096, and lands in argument 1"):
        launch(OWN + "st.global.u32 [%rd2+8192], %r2;", **mode)


@pytest.mark.parametrize(
    "pointer",
    [
        "setp.lt.u32 %p0, %r0, 5; selp.b64 %rd2, %rd0, %rd1, %p0;",
        "sub.u64 %rd3, %rd1, %rd0; add.u64 %rd2, %rd0, %rd3;",
        "st.shared.u64 [tile], %rd1; bar.sync 0; ld.shared.u64 %rd3, [tile]; setp.lt.u32 %p0, %r0, 5;"
        "selp.b64 %rd2, %rd0, %rd3, %p0;",
    ],
)
def test_a_pointer_may_come_from_either_array(pointer):
    y = np.zeros(1, np.uint32)
    launch(pointer + "st.global.u32 [%rd2], 9;", y=y)
    assert y[0] == 9


def test_an_index_that_overflows_is_named():
    with pytest.raises(warpsim.WarpsimError, match=r"byte -8589934592 of argument 0.*overflowed 32 bits"):
        launch("mul.lo.s32 %r2, %r0, 0x80000000; mad.wide.s32 %rd2, %r2, 4, %rd0; ld.global.u32 %r9, [%rd2];")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (STORE + "setp.eq.u32 %p0, %r0, 32; @%p0 ld.global.u32 %r9, [%rd2+-4];", "reads byte 124 .*warp 0 wrote"),
        (OWN + "setp.eq.u32 %p0, %r0, 0; @%p0 ld.global.u32 %r9, [%rd2+128]; st.u32 [%rd2], %r2;", "warp 0 read"),
        ("shr.u32 %r2, %r0, 5; add.u32 %r2, %r2, 1; st.global.u32 [%rd0], %r2;", "writes byte 0 .*warp 0 wrote"),
        (STORE + "xor.b64 %rd2, %rd2, 4; ld.global.u32 %r9, [%rd2];", "lane 1 of its warp"),
        ("st.global.u32 [%rd0], %r0;", "different values"),
        (STORE + "membar.gl; setp.eq.u32 %p0, %r0, 32; @%p0 ld.global.u32 %r9, [%rd0];", "no barrier"),
        (STORE + "setp.eq.u32 %p0, %r0, 32; @%p0 cp.async.ca.shared.global [tile], [%rd0], 4;", "no barrier"),
        ("cvt.u64.u32 %rd2, %r0; add.u64 %rd2, %rd2, %rd0; st.u8 [%rd2], 1; ld.u8 %r9, [%rd2+32];", "byte 32 "),
    ],
)
def test_a_race_within_a_block(body, cause):
    with pytest.raises(warpsim.WarpsimError, match=f"global-memory race.*{cause}"):
        launch(body, threads=64)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (
            "ld.global.u32 %r2, [%rd0]; bar.sync 0; add.u32 %r2, %r2, 1; st.global.u32 [%rd0], %r2;",
            r"block \(0, 0, 0\)",
        ),
        (ROLES + "@%p6 st.global.u32 [%rd0], 1; bar.sync 0; red.global.add.u32 [%rd0], 1;", "nothing to order"),
        ("red.global.add.u32 [%rd0], 1; bar.sync 0; ld.global.u32 %r9, [%rd0];", "nothing to order"),
        (message("", ""), "nothing to order"),
        (message("bar.sync 0; @%p7 st.relaxed.gpu.u32 [%rd1], 1;", wait()), "nothing to order"),
        (message("bar.sync 0; @%p7 st.release.cta.u32 [%rd1], 1;", wait()), "nothing to order"),
        (message("membar.cta; bar.sync 0; @%p7 st.volatile.u32 [%rd1], 1;", wait()), "nothing to order"),
        (message("@%p7 st.release.gpu.u32 [%rd1], 1;", wait()), "warp 1 of block"),
        (message(RELEASE + "st.global.u32 [%rd2], 99;", wait()), "nothing to order"),
        (message(RELEASE, wait(then="")), "warp 1 of block"),
        (message(RELEASE, wait("ld.relaxed.gpu")), "no fence or acquire after its wait"),
    ],
)
def test_a_race_between_blocks(body, cause):
    with pytest.raises(warpsim.WarpsimError, match=f"global-memory race.*{cause}"):
        launch(body, threads=64, blocks=2)


@pytest.mark.parametrize(
    "body",
    [
        message(RELEASE, wait()),
        message("membar.gl; bar.sync 0; @%p7 red.global.add.u32 [%rd1], 1;", wait()),
        message("bar.sync 0; @%p7 fence.acq_rel.gpu; @%p7 st.relaxed.gpu.u32 [%rd1], 1;", wait()),
        message(RELEASE, wait("ld.volatile", "bar.sync 0; membar.gl;")),
        message(RELEASE, "@%p7 atom.global.add.u32 %r3, [%rd1], 1; bar.sync 0; ld.global.u32 %r4, [%rd1];"),
        "st.global.u32 [%rd0], 5; ld.global.u32 %r9, [%rd0];",
        "red.global.add.u32 [%rd0], 1; ld.volatile.global.u32 %r9, [%rd0];",
        "ld.global.u32 %r9, [%rd0]; atom.global.max.u32 %r9, [%rd0], %r0;",
        ROLES + "mad.lo.u32 %r2, %r0, 2, %r10; cvt.u64.u32 %rd2, %r2; add.u64 %rd2, %rd2, %rd0;"
        "ld.u8 %r9, [%rd2]; st.u8 [%rd2], 1; ld.u8 %r9, [%rd2];",
    ],
)
def test_what_is_ordered_or_harmless_raises_no_alarm(body):
    assert launch(body, threads=64, blocks=2).outputs


INCREMENT = "ld.global.u32 %r2, [%rd0]; add.u32 %r2, %r2, 1; {} @%p0 st.global.u32 [%rd0], %r2;"


@pytest.mark.parametrize(
    "guard",
    [
        "and.b32 %r3, %r0, 255; setp.eq.b32 %p0, %r3, 0;",
        "setp.eq.u32 %p0, %r0, 40;",
        "shr.u32 %r3, %r0, 5; shfl.sync.idx.b32 %r4, %r3, 0, 31, -1; setp.eq.u32 %p1, %r4, 0;"
        "setp.ne.u64 %p2, %rd1, 0; and.pred %p0, %p1, %p2;",
    ],
)
def test_a_load_that_its_thread_drops_is_no_race(guard):
    """Triton updates a scalar in this way."""
    assert launch(INCREMENT.format(guard), threads=64).outputs["0"][0] == 1
    with pytest.raises(warpsim.WarpsimError, match="global-memory race"):
        launch(INCREMENT.format(guard) + "st.shared.u32 [%r1], %r2;", threads=64)


def test_a_counter_in_shared_memory_needs_a_barrier_after_it_is_zeroed():
    with pytest.raises(warpsim.WarpsimError, match="shared-memory race"):
        launch(ROLES + "@%p7 st.shared.u32 [tile], 0; bar.warp.sync -1; red.shared.add.u32 [tile], 1;", threads=64)


def test_a_clusters_barrier_orders_global_memory():
    meet = "barrier.cluster.arrive; barrier.cluster.wait;"
    assert launch(message(meet, meet), threads=64, blocks=2, cluster=2).outputs


@pytest.mark.parametrize(("other", "cause"), [(4, "no __syncwarp"), (128, "no barrier")])
def test_volatile_is_no_barrier(other, cause):
    body = f"""st.shared.u32 [%r1], 0; bar.sync 0; st.volatile.shared.u32 [%r1], %r0; xor.b32 %r1, %r1, {other};
        ld.volatile.shared.u32 %r9, [%r1];"""
    with pytest.raises(warpsim.WarpsimError, match=f"volatile in place of a barrier.*{cause}"):
        launch(body, threads=64)


def test_two_warps_may_store_the_same_matrix():
    body = """and.b32 %r2, %r0, 7; shl.b32 %r2, %r2, 4; and.b32 %r3, %r0, {};
        stmatrix.sync.aligned.m8n8.x1.shared.b16 [%r2], {{%r3}};"""
    launch(body.format(31), threads=64)
    with pytest.raises(warpsim.WarpsimError, match="shared-memory race"):
        launch(body.format(63), threads=64)


RACES = STORE + "\nld.global.u32 %r9, [%rd0];\nld.shared.u32 %r9, [tile];"


@pytest.mark.parametrize("accepted", [True, "example.cu:7", [FIRST_LINE, FIRST_LINE + 1, FIRST_LINE + 2]])
def test_a_run_goes_on_past_accepted_races(accepted):
    x = np.zeros(64, np.uint32)
    launch(RACES, x, threads=64, accept_races=accepted)
    assert x.tolist() == list(range(1, 65))


@pytest.mark.parametrize(
    ("body", "accepted", "cause"),
    [
        (RACES, None, r"(?s)global-memory race.*accept_races=\['example.cu:7'\]"),
        (RACES, [FIRST_LINE + 1], "uninitialised"),
        (RACES, ["example.cu:8"], "has no instruction"),
        (RACES, ["all"], "accept_races"),
        ("st.global.u32 [%rd0+4096], 1;", True, "out-of-range"),
    ],
)
def test_other_faults_are_not_accepted(body, accepted, cause):
    with pytest.raises(warpsim.WarpsimError, match=cause):
        launch(body, threads=64, accept_races=accepted)


def test_local_memory_starts_unwritten_in_every_block():
    body = f".local .align 4 .b8 frame[8]; {ROLES} @%p6 st.local.u32 [frame], 1; ld.local.u32 %r9, [frame];"
    with pytest.raises(warpsim.WarpsimError, match=r"(?s)uninitialised read.*local memory.*block \(1, 0, 0\)"):
        launch(body, blocks=2)


def test_a_debug_build_copies_a_struct_that_is_partly_unwritten():
    body = f""".local .align 4 .b8 frame[16]; {OWN} st.local.u32 [frame], %r0;
        ld.local.u32 %r8, [frame]; ld.local.u32 %r9, [frame+4];
        st.local.u32 [frame+8], %r8; st.local.u32 [frame+12], %r9;
        ld.local.u32 %r9, [frame+8]; st.global.u32 [%rd2], %r9;"""
    x = np.zeros(32, np.uint32)
    warpsim.launch(kernel(body).replace("sm_90a", "sm_90a, debug"), 1, 32, [x, None], timing=None, registers=32)
    assert x.tolist() == list(range(32))
    with pytest.raises(warpsim.WarpsimError, match="uninitialised"):
        launch(body)


@pytest.mark.parametrize("word", ["local.u32 {}[frame]", "shared.u32 {}[%r1]"])
def test_setting_a_bit_field_reads_nothing(word):
    load = f".local .align 4 .b8 frame[4]; {OWN} ld.{word.format('%r9, ')};"
    store_back = f"st.{word.format('')}, %r9;"
    result = "st.global.u32 [%rd2], %r9;"
    x = np.zeros(32, np.uint32)
    launch(f"{load} and.b32 %r9, %r9, -256; or.b32 %r9, %r9, %r0; {store_back} {result}", x)
    assert (x & 255).tolist() == list(range(32))
    for misuse in (
        "and.b32 %r9, %r9, -256;",
        f"or.b32 %r9, %r9, %r0; {store_back}",
        f"add.u32 %r9, %r9, 1; {store_back}",
    ):
        with pytest.raises(warpsim.WarpsimError, match="uninitialised"):
            launch(load + misuse + result)


def test_an_allocation_is_unwritten_until_the_host_or_a_kernel_writes_it():
    device = Device(gpu := load_gpu("h100"))
    buffer = device.memory.allocate("scratch", 256, written=False)

    def run(body):
        compiled = load_module(kernel(OWN + body), gpu).kernel(None, Geometry((32, 1, 1)), (1, 1, 1), 32)
        device.execute(Call(compiled, compiled.fit((1, 1, 1)), buffer.address.to_bytes(8, "little") * 2))

    run("st.global.u32 [%rd2], 1;")
    device.memory.mark_written(buffer.address + 128, 120)
    with pytest.raises(warpsim.WarpsimError, match="neither the host nor a kernel has written byte 248 of scratch"):
        run("ld.global.u32 %r9, [%rd2]; ld.global.u32 %r9, [%rd2+128];")


def test_a_wild_pointer_is_not_taken_for_an_overflow():
    with pytest.raises(warpsim.WarpsimError, match="the pointer itself may be wrong"):
        launch("add.u64 %rd2, %rd0, 0x200000000000; st.global.u32 [%rd2], 9;")
