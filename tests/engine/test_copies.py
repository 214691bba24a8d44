"""Asynchronous copies in a traced kernel, however many are under way."""

import numpy as np
import pytest

from tests.ptx.kernels import launch
from warpsim.engine import machine

ONE_SM = {"base": "h100", "sm": {"count": 1}}


def test_the_quantum_changes_nothing_where_tma_stores_follow_loads_through_l1(monkeypatch):
    body = """mov.u32 %r2, %ctaid.x; mad.lo.u32 %r3, %r2, 1024, %r0; mad.wide.u32 %rd2, %r3, 4, %rd0;
        mad.wide.u32 %rd3, %r2, 4096, %rd1; setp.eq.u32 %p0, %r0, 0; mov.u32 %r4, 0;
        NEXT: ld.global.u32 %r5, [%rd2]; st.shared.u32 [%r1], %r5; fence.proxy.async; bar.sync 0;
        @%p0 cp.async.bulk.global.shared::cta.bulk_group [%rd3], [tile], 512;
        cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0; bar.sync 0;
        add.u64 %rd2, %rd2, 512; add.u64 %rd3, %rd3, 512; add.u32 %r4, %r4, 1;
        setp.lt.u32 %p1, %r4, 8; @%p1 bra NEXT;"""

    gpu = ONE_SM | {"lsu": {"overtaking_cycles": 0}, "dram": {"latency_ns": 1}}  # so a store is slower than a load

    def blocks(quantum):
        monkeypatch.setattr(machine.Machine, "_lookahead", lambda self: quantum)
        x, y = np.zeros((2, 64, 1024), np.uint32)
        return launch(body, x, y, threads=128, blocks=64, gpu=gpu, timing="detailed").trace.blocks

    assert blocks(37).equals(blocks(100))


def cycles_with_pending(groups):
    """Each of 256 trips copies a new line."""
    body = f"""mad.wide.u32 %rd2, %r0, 4, %rd0; mov.u32 %r4, 0; .shared .align 16 .b8 rows[32768];
        mov.u32 %r2, rows; mad.lo.u32 %r2, %r0, 4, %r2;
        NEXT: cp.async.ca.shared.global [%r2], [%rd2], 4; cp.async.commit_group; cp.async.wait_group {groups};
        add.u64 %rd2, %rd2, 128; add.u32 %r2, %r2, 128; add.u32 %r4, %r4, 1; setp.lt.u32 %p1, %r4, 256; @%p1 bra NEXT;
        cp.async.wait_all;"""
    slow_dram = ONE_SM | {"dram": {"latency_ns": 5000}}
    return launch(body, np.zeros((256, 32), np.uint32), gpu=slow_dram, timing="detailed").cycles


def test_a_warp_may_leave_as_many_groups_pending_as_ptxas_lets_it():
    """ptxas takes any number, and writes 63 for those above. A trip to DRAM then serves 64 lines."""
    assert cycles_with_pending(15) / cycles_with_pending(63) == pytest.approx(4, rel=0.3)
    assert cycles_with_pending(1000) == cycles_with_pending(63)
