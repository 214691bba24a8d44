"""What a device keeps from one launch to the next."""

import gc
import weakref

import numpy as np
import pytest

import warpsim
from warpsim.engine import timing
from warpsim.engine.machine import Settings
from warpsim.hardware.catalogue import load_gpu
from warpsim.ptx.lowering.emitter import Geometry
from warpsim.runtime import module
from warpsim.runtime.device import Device
from warpsim.runtime.kernel import Call
from warpsim.runtime.memory import GlobalMemory
from warpsim.runtime.timer import Timer

ADD = """
.version 8.0
.target sm_80
.address_size 64
.global .u32 calls;
.visible .entry add(.param .u64 x, .param .u32 step) {
    .reg .b32 %t, %b, %v, %step;  .reg .b64 %at;
    ld.param.u64 %at, [x];
    ld.param.u32 %step, [step];
    mov.u32 %t, %tid.x;
    mov.u32 %b, %ctaid.x;
    mad.lo.u32 %t, %b, 64, %t;
    mad.wide.u32 %at, %t, 4, %at;
    ld.global.u32 %v, [%at];
    add.u32 %v, %v, %step;
    st.global.u32 [%at], %v;
    red.global.add.u32 [calls], 1;
    ret;
}
"""


def call_of(device, address, step, blocks):
    kernel = module.load_module(ADD, device.gpu).kernel(None, Geometry((64, 1, 1)), (blocks, 1, 1), 16)
    parameters = address.to_bytes(8, "little") + step.to_bytes(4, "little")
    return Call(kernel, kernel.fit((blocks, 1, 1)), parameters)


def test_memory_variables_and_the_clock_last_across_launches():
    device = Device(load_gpu("h100"), Settings())
    x = device.memory.allocate("x", 4 * 128)
    calls = [call_of(device, x.address, 5, blocks=2), call_of(device, x.address + 4 * 64, 7, blocks=1)]
    timer = Timer(device.gpu, device.timing)
    traces = [timer.time(device.record(call)) for call in calls]
    (name,) = calls[0].kernel.program.variables

    assert calls[0].kernel is calls[1].kernel
    assert device.memory.view(x).view(np.uint32).tolist() == [5] * 64 + [12] * 64
    assert device.memory.view(device.variable(calls[0].kernel, name)).view(np.uint32) == 3 * 64
    assert timer.cycle == traces[0].cycles + traces[1].cycles


@pytest.mark.parametrize(("warm", "missed"), [(False, 4 * 6400 + 64), (True, 0)])
def test_a_warm_l2_keeps_what_the_last_launch_read_even_as_memory_grows(warm, missed):
    """A cold one also fetches the counter's pair of sectors."""
    device = Device(load_gpu("h100"), Settings(warm_l2=warm))
    x = device.memory.allocate("x", 4 * 6400)
    timer = Timer(device.gpu, device.timing)
    timer.time(device.record(call := call_of(device, x.address, 1, blocks=100)))
    device.memory.allocate("more", 1 << 24)
    assert timer.time(device.record(call)).samples[-1]["dram_read_bytes"] == missed


def test_a_module_is_lowered_once_for_any_arguments_and_grid(monkeypatch):
    lowered, lower = [], module.lower
    monkeypatch.setattr(module, "lower", lambda *args: lowered.append(1) or lower(*args))
    for blocks, step in (1, 3), (4, 9):
        x = np.zeros(64 * blocks, np.uint32)
        warpsim.launch(ADD + "// once", blocks, 64, [x, step], registers=16)
        assert (x == step).all()
    assert len(lowered) == 1


def test_a_launch_frees_its_machine_without_the_garbage_collector(monkeypatch):
    made, machine = [], timing.Machine
    monkeypatch.setattr(timing, "Machine", lambda *args: made.append(weakref.ref(new := machine(*args))) or new)
    warpsim.launch(ADD, 1, 64, [np.zeros(64, np.uint32), 1], registers=16)  # compiling keeps its arguments
    gc.disable()
    try:
        warpsim.launch(ADD, 1, 64, [np.zeros(64, np.uint32), 1], registers=16)
        assert made[-1]() is None
    finally:
        gc.enable()


def test_a_freed_buffer_is_used_again_and_holds_zeros():
    memory = GlobalMemory()
    first, second = memory.allocate("first", 100), memory.allocate("second", 100)
    memory.view(first)[:], memory.view(second)[:] = 1, 2
    memory.free(first)
    small, large = memory.allocate("small", 50), memory.allocate("large", 1 << 22)

    assert small.address == first.address
    assert large.address > second.end
    assert not memory.view(small).any()
    assert (memory.view(second) == 2).all()


def test_a_kernel_that_needs_a_unit_which_the_model_lacks_is_refused():
    scenario = {"gpu": {"base": "h100", "tma": None}, "problem": "256x256x256", "kernel": {"op": "wgmma"}}
    with pytest.raises(warpsim.WarpsimError, match="uses tma, which the model of h100 lacks"):
        warpsim.run(scenario, values=None)
