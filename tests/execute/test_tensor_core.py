"""The executor, given the registers that an H100 was given, leaves the registers that the H100 left."""

import numpy as np
import pytest

import warpsim
from tests import recorded_instructions as recorded
from warpsim.isa.catalogue import atoms_of


def kernel(instruction, registers):
    """Each operand's registers are loaded from, or stored to, an array [lane, register] of their own."""
    bits = 8 * registers["d"].itemsize
    lines, operands = [], []
    for x, values in registers.items():
        names = [f"{x}{index}" for index in range(values.shape[1])]
        operands.append(names[0] if instruction.startswith("dp") else f"{{{', '.join(names)}}}")
        lines += [f".reg .b{bits} {x}<{len(names)}>; .reg .u64 at_{x}; ld.param.u64 at_{x}, [{x}_array];"]
        lines += [f"mad.wide.u32 at_{x}, lane, {values[0].nbytes}, at_{x};"]
        lines += [f"ld.global.b{bits} {name}, [at_{x}+{i * bits // 8}];" for i, name in enumerate(names) if x != "d"]
    lines += [f"{instruction} {', '.join(operands)};"]
    lines += [f"st.global.b{bits} [at_d+{i * bits // 8}], d{i};" for i in range(registers["d"].shape[1])]
    parameters = ", ".join(f".param .u64 {x}_array" for x in registers)
    head = f".version 8.7\n.target sm_90\n.address_size 64\n.visible .entry k({parameters}) {{"
    return "\n".join([head, ".reg .u32 lane; mov.u32 lane, %tid.x;", *lines, "ret; }"])


@pytest.mark.parametrize(
    "instruction",
    [pytest.param(name, marks=[pytest.mark.slow] * bool(n % 5)) for n, name in enumerate(recorded.WITH_REGISTERS)],
)
def test_registers_are_the_h100s(instruction):
    registers = {x: recorded.registers(instruction, x) for x in "dabc"}
    d = np.zeros_like(registers["d"])
    warpsim.launch(kernel(instruction, registers), 1, 32, [d, *(registers[x] for x in "abc")], timing=None)
    np.testing.assert_array_equal(d, registers["d"])


@pytest.mark.parametrize("family", ["wmma", "mma", "wgmma", "mma.sp", "wgmma.sp"])
def test_lanes_four_apart_hold_neighbours_along_m_or_n(family):
    """`unpack` stores them together. Volta's quad pairs and wgmma's B don't go through it."""
    for atom in atoms_of(family):
        for operand in "" if atom.copies > 1 else "a" if atom.op == "wgmma" else "ab":
            places = atom.coordinates(operand)[:32].reshape(8, 4, -1, 2)
            assert (np.diff(places, axis=0) == (1, 0)).all(), (atom.ptx, operand)
