"""Machine code as the tables that an SM issues from."""

import functools
from typing import NamedTuple, TypeGuard

import numpy as np

from warpsim.engine.sm.footprints import Footprints
from warpsim.engine.sm.roles import roles_of
from warpsim.engine.state import DECODED, STORES, Kind, countable
from warpsim.engine.trace import Stall
from warpsim.layout.units import LINE_BYTES
from warpsim.program.encoding import encode, encode_scalars
from warpsim.program.flags import Flag
from warpsim.program.instructions import Address, Instruction
from warpsim.program.listing import describe, remark
from warpsim.program.machine_code import CONTROL_FIELDS, NO_SCOREBOARD, MachineCode
from warpsim.program.modes import Order
from warpsim.program.opcodes import OPTIONAL_UNITS, Op, Pipe, Unit

_KINDS = {Unit.UNIFORM: Kind.UNIFORM, Unit.CONTROL: Kind.CONTROL, Unit.MEMORY: Kind.SHARED}
_KINDS |= dict.fromkeys(OPTIONAL_UNITS, Kind.OPTIONAL)
_THROTTLES = {Kind.GLOBAL: Stall.LG_THROTTLE} | dict.fromkeys(
    (Kind.SHARED, Kind.SHUFFLE, Kind.OPTIONAL, Kind.CONSTANT), Stall.MIO_THROTTLE
)


class Decoding(NamedTuple):
    """It is the same for every launch. A run counts in a copy of `decoded`."""

    decoded: np.ndarray
    instructions: np.ndarray
    scalars: np.ndarray
    footprints: np.ndarray
    spans: np.ndarray
    phases: np.ndarray
    texts: np.ndarray
    remarks: np.ndarray


@functools.lru_cache(maxsize=8)
def decode(machine_code: MachineCode) -> Decoding:
    program, footprints = machine_code.program, Footprints(machine_code.program)
    code = program.instructions
    decoded = np.zeros(len(program.instructions), DECODED)
    for name in CONTROL_FIELDS:
        decoded[name] = machine_code.controls[name]
    decoded["signal"][decoded["signal"] == NO_SCOREBOARD] = STORES
    decoded["kind"] = kinds = list(map(_kind, code))
    decoded["role"] = roles_of(program)
    decoded["throttle"] = [_THROTTLES.get(kind, Stall.MATH_PIPE_THROTTLE) for kind in kinds]
    is_math = decoded["throttle"] == Stall.MATH_PIPE_THROTTLE
    decoded["open_share"] = countable(is_math / np.maximum(decoded["interval"], 1))
    decoded["gated"] = [i.op in (Op.WAIT, Op.EXIT, Op.RELEASE, Op.FENCE) for i in code]
    decoded["empties_l1"] = [Order.ACQUIRE in i.order and Order.WITHIN_BLOCK not in i.order for i in code]
    decoded["on_floats"] = [i.op == Op.ATOMIC and i.type.format.is_float for i in code]
    decoded["operand_wavefronts"] = [_operand_wavefronts(i) if i.op == Op.WGMMA else 0 for i in code]
    decoded["shared_footprint"] = [footprints.of_shared(i, i.shared) if _by_pattern(i.shared) else -1 for i in code]
    decoded["global_footprint"] = [footprints.of_global(i, i.global_) if _by_pattern(i.global_) else -1 for i in code]
    stops = np.flatnonzero([i.unit == Unit.UNIFORM or i.op in (Op.UBRANCH, Op.EXIT) for i in code])
    decoded["next_uniform"] = np.append(stops, len(code))[np.searchsorted(stops, np.arange(len(code)))]
    listed = [i.phase for i in code], [describe(program, i) for i in code], list(map(remark, code))
    phases, texts, remarks = map(np.array, listed)
    return Decoding(decoded, encode(program)[0], encode_scalars(program), *footprints.tables(), phases, texts, remarks)


def _kind(i: Instruction) -> Kind:
    if i.unit == Unit.WARP and i.op.pipe == Pipe.LSU:
        return Kind.SHUFFLE
    if Flag.CONSTANT_BANK in i.flags:
        return Kind.CONSTANT
    return Kind.GLOBAL if i.global_ else _KINDS.get(i.unit, Kind.PLAIN)


def _by_pattern(address: Address | None) -> TypeGuard[Address]:
    """An address in a register is on the address trace instead."""
    return address is not None and address.lanes < 0


def _operand_wavefronts(wgmma: Instruction) -> int:
    """Of B, and of A unless that is in registers. Every layout that a descriptor can name is free of conflicts."""
    assert wgmma.atom
    m, n, k = wgmma.atom.shape
    a_in_registers = len(wgmma.src) >= len(wgmma.dst) + wgmma.atom.registers("a")
    return (n * k + (0 if a_in_registers else m * wgmma.atom.depth)) * wgmma.atom.b.bits // (8 * LINE_BYTES)
